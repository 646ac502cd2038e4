//! Arguments from files, and results into them.

use std::fs::{self, File};

use mcp_tokio::{
    Tool,
    types::{Content, MediaContent, ResourceContents},
};
use tempfile::{NamedTempFile, tempdir};

use crate::support::{Served, command, finish};

#[tokio::test]
async fn arguments_come_from_a_file_or_standard_input_however_they_were_saved() {
    const TEXT: &str = "{\r\n  \"text\": \"é 世界\"\r\n}\r\n";
    let (server, file) = (Served::start().await, NamedTempFile::new().unwrap());
    let at_file = format!("@{}", file.path().display());
    let marked = format!("\u{feff}{TEXT}");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for bytes in [TEXT.as_bytes(), marked.as_bytes(), &utf16] {
        fs::write(&file, bytes).unwrap();
        assert_eq!(server.run(&["call", "echo", "--args", &at_file]).await.text(), "é 世界\n");
        let mut piped = command(&["call", "echo", "--args", "-", "--url", &server.url]);
        assert_eq!(finish(piped.stdin(File::open(&file).unwrap())).await.text(), "é 世界\n");
    }

    for (bytes, cause) in [
        (&b"{\"text\": \"s3cret \xe9\"}"[..], "not UTF-8"),
        (b"\"s3cret\"", "expected a JSON object"),
        (b"{\n\"text\": s3cret}", "line 2"),
    ] {
        fs::write(&file, bytes).unwrap();
        let ran = server.run(&["call", "echo", "--args", &at_file]).await;
        ran.assert_failed(2, cause);
        assert!(!ran.stderr.contains("s3cret"), "{ran:?}");
    }
    server.run(&["call", "echo", "--args", "@missing.json"]).await.assert_failed(2, "missing.json");
}

#[tokio::test]
async fn saved_files_have_our_names_and_replace_nothing() {
    let mixed = Tool::new("mixed", |_, ()| async {
        Ok(vec![
            Content::text("hello"),
            Content::image("new", "image/png"),
            Content::image("path", "image/../../x"),
            Content::image("program", "application/x-msdownload"),
            Content::audio("sound", "audio/mpeg"),
            ResourceContents::new("file:///../x.sh")
                .mime_type("application/pdf")
                .blob("cGRm")
                .into(),
        ])
    });
    let (server, folder) = (Served::with(|server| server.tool(mixed)).await, tempdir().unwrap());
    fs::write(folder.path().join("image-1.png"), "old").unwrap();

    let ran = server.run(&["call", "mixed", "--save", folder.path().to_str().unwrap()]).await;
    assert!(ran.text().starts_with("hello\n") && ran.stderr.contains("image-2.png"), "{ran:?}");
    let expected = [
        ("image-1.png", "old"),
        ("image-2.png", "new"),
        ("image-1.bin", "path"),
        ("image-2.bin", "program"),
        ("audio-1.mp3", "sound"),
        ("resource-1.pdf", "pdf"),
    ];
    for (name, content) in expected {
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), content);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), expected.len());
}

#[tokio::test]
async fn prompts_and_tasks_are_saved_too() {
    let draw = Tool::new("draw", |cx: mcp_tokio::Context, ()| async move {
        cx.start_task()?;
        Ok(vec![Content::image("drawn", "image/png")])
    });
    let server = Served::with(|server| server.tool(draw.task_optional())).await;
    let parent = tempdir().unwrap();
    let folder = parent.path().join("not/yet");
    let save = ["--json", "--save", folder.to_str().unwrap()];

    let prompt = server.run(&[&["prompt", "test_prompt_with_image"], &save[..]].concat()).await;
    assert_eq!(prompt.json()["messages"][0]["content"]["type"], "image");
    assert!(fs::read(folder.join("image-1.png")).unwrap().starts_with(b"\x89PNG"));

    let id = server.run(&["call", "draw", "--detach"]).await;
    server.run(&[&["task", "result", id.text().trim()], &save[..]].concat()).await.text();
    assert_eq!(fs::read(folder.join("image-2.png")).unwrap(), b"drawn");
}

#[tokio::test]
async fn what_cannot_be_saved_does_not_cost_the_rest() {
    let broken = Tool::new("broken", |_, ()| async {
        Ok(vec![
            Content::Image(MediaContent::new("!", "image/png")),
            Content::image("ok", "image/png"),
        ])
    });
    let (server, folder) = (Served::with(|server| server.tool(broken)).await, tempdir().unwrap());
    let ran = server.run(&["call", "broken", "--save", folder.path().to_str().unwrap()]).await;
    ran.assert_failed(3, "not valid base64");
    assert!(ran.stdout.starts_with(b"[image/png"));

    let file = folder.path().join("image-1.png");
    assert_eq!(fs::read(&file).unwrap(), b"ok");
    let ran = server.run(&["call", "broken", "--save", file.to_str().unwrap()]).await;
    ran.assert_failed(2, "cannot make the folder");
}
