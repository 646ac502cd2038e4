//! Tells what a file is from its first bytes.
//!
//! Its label is not enough: one that is wrong fails the request, and every later request of that
//! conversation.

pub(super) const PNG: &str = "image/png";
pub(super) const JPEG: &str = "image/jpeg";
pub(super) const GIF: &str = "image/gif";
pub(super) const WEBP: &str = "image/webp";
pub(super) const PDF: &str = "application/pdf";
pub(super) const WAV: &str = "audio/wav";
pub(super) const MP3: &str = "audio/mpeg";

pub(super) struct Media {
    pub(super) mime_type: &'static str,
    /// In pixels, and 0 for what is not an image.
    pub(super) longest_side: u32,
}

impl Media {
    /// `None` for a format that no provider takes, or a header that is damaged.
    pub(super) fn of(bytes: &[u8]) -> Option<Self> {
        let has = |at: usize, mark: &[u8]| bytes.get(at..at + mark.len()) == Some(mark);
        let image = |mime_type, [a, b]: [u32; 2]| {
            (a > 0 && b > 0).then_some(Self { mime_type, longest_side: a.max(b) })
        };
        let other = |mime_type| Some(Self { mime_type, longest_side: 0 });
        match bytes {
            _ if has(0, b"\x89PNG") => image(PNG, [big(bytes, 16, 4)?, big(bytes, 20, 4)?]),
            _ if has(0, b"GIF8") => image(GIF, [little(bytes, 6, 2)?, little(bytes, 8, 2)?]),
            _ if has(0, b"RIFF") && has(8, b"WEBP") => image(WEBP, webp_sides(bytes)?),
            _ if has(0, b"RIFF") && has(8, b"WAVE") => other(WAV),
            _ if has(0, b"%PDF-") => other(PDF),
            [0xff, 0xd8, segments @ ..] => image(JPEG, jpeg_sides(segments)?),
            [b'I', b'D', b'3', ..] | [0xff, 0xe2 | 0xe3 | 0xf2 | 0xf3 | 0xfa | 0xfb, ..] => {
                other(MP3)
            }
            _ => None,
        }
    }
}

/// Skips to the segment that starts a frame.
fn jpeg_sides(mut rest: &[u8]) -> Option<[u32; 2]> {
    loop {
        let skip = match rest {
            [0xff, 0xff, ..] => 1,
            [0xff, 0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf, ..] => {
                return Some([big(rest, 5, 2)?, big(rest, 7, 2)?]);
            }
            [0xff, ..] => 2 + big(rest, 2, 2)? as usize,
            _ => return None,
        };
        rest = rest.get(skip..)?;
    }
}

fn webp_sides(bytes: &[u8]) -> Option<[u32; 2]> {
    const FOURTEEN_BITS: u32 = 0x3fff;
    Some(match bytes.get(12..16)? {
        b"VP8 " => [little(bytes, 26, 2)?, little(bytes, 28, 2)?].map(|side| side & FOURTEEN_BITS),
        b"VP8L" => {
            let both = little(bytes, 21, 4)?;
            [both, both >> 14].map(|side| (side & FOURTEEN_BITS) + 1)
        }
        b"VP8X" => [little(bytes, 24, 3)? + 1, little(bytes, 27, 3)? + 1],
        _ => return None,
    })
}

fn big(bytes: &[u8], at: usize, len: usize) -> Option<u32> {
    Some(bytes.get(at..at + len)?.iter().fold(0, |number, &byte| number << 8 | u32::from(byte)))
}

fn little(bytes: &[u8], at: usize, len: usize) -> Option<u32> {
    Some(bytes.get(at..at + len)?.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte)))
}
