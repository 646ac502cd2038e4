/// Defines wire structs: camel-case members, absent ones left out, unknown ones kept, with `new`
/// and setters. `: meta` after the name adds `_meta`.
///
/// A `decorative` member that cannot be read counts as absent. An `optional` one is an error, since
/// leaving it out would change what the message means.
macro_rules! wire {
    ($(
        $(#[$attr:meta])*
        pub struct $name:ident $(: $meta:ident)? { $($required:tt)* }
        $(decorative {$(
            $(#[doc = $doc:literal])* $(#[serde($($serde:tt)*)])?
            $field:ident: $ty:ident $(<$($arg:ty),+>)?,
        )*})?
        $(optional { $($optional:tt)* })?
    )*) => {
        wire_structs! {$(
            $(#[$attr])*
            pub struct $name $(: $meta)? { $($required)* } optional {
                $($(
                    $(#[doc = $doc])*
                    #[serde(deserialize_with = "super::lenient::or_default" $(, $($serde)*)?)]
                    $field: $ty $(<$($arg),+>)?,
                )*)?
                $($($optional)*)?
            }
        )*}
    };
}

macro_rules! wire_structs {
    ($(
        $(#[$attr:meta])*
        pub struct $name:ident $(: $meta:ident)? {
            $(
                $(#[doc = $doc:literal])* $(#[serde($($serde:tt)*)])?
                $field:ident: $ty:ident $(<$($arg:ty),+>)?,
            )*
        } $(optional {
            $(
                $(#[doc = $opt_doc:literal])* $(#[serde($($opt_serde:tt)*)])?
                $opt:ident: $opt_ty:ident $(<$($opt_arg:ty),+>)?,
            )*
        })?
    )*) => {$(
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        $(#[$attr])*
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        pub struct $name {
            $(
                $(#[doc = $doc])* $(#[serde($($serde)*)])?
                pub $field: $ty $(<$($arg),+>)?,
            )*
            $($(
                $(#[doc = $opt_doc])* $(#[serde($($opt_serde)*)])?
                #[serde(default, skip_serializing_if = "Option::is_none")]
                pub $opt: Option<$opt_ty $(<$($opt_arg),+>)?>,
            )*)?
            $(
                /// Metadata, `_meta` on the wire.
                #[serde(rename = "_meta", default, skip_serializing_if = "Option::is_none")]
                #[serde(deserialize_with = "super::lenient::meta")]
                pub $meta: Option<$crate::JsonObject>,
            )?
            /// Members that this library does not know.
            #[serde(flatten)]
            pub extra: $crate::JsonObject,
        }

        impl $name {
            /// A value with only its required members.
            pub fn new($($field: argument!($ty $(<$($arg),+>)?)),*) -> Self {
                Self {
                    $($field: $field.into(),)*
                    $($($opt: None,)*)?
                    $($meta: None,)?
                    extra: $crate::JsonObject::new(),
                }
            }

            $($(
                $(#[doc = $opt_doc])*
                #[must_use]
                pub fn $opt(mut self, $opt: argument!($opt_ty $(<$($opt_arg),+>)?)) -> Self {
                    self.$opt = Some($opt.into());
                    self
                }
            )*)?

            $(
                /// Adds an entry to `_meta`.
                #[must_use]
                pub fn $meta(mut self, key: &str, value: impl Into<serde_json::Value>) -> Self {
                    self.$meta.get_or_insert_default().insert(key.to_owned(), value.into());
                    self
                }
            )?
        }
    )*};
}

/// The type that a constructor takes for a member. An integer literal cannot be `impl Into<u64>`.
macro_rules! argument {
    (u64) => { u64 };
    ($ty:ty) => { impl Into<$ty> };
}

/// Defines sets of strings that later revisions may add to.
macro_rules! open_enum {
    ($($(#[$attr:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident,)* })*) => {$(
        $(#[$attr])*
        #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, Hash)]
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$doc])* $variant,)*
            /// A value that this library does not know.
            #[serde(untagged)]
            Other(String),
        }
    )*};
}

macro_rules! methods {
    ($($params:ty = $name:literal -> $result:ty;)*) => {$(
        impl $crate::Method for $params {
            const NAME: &'static str = $name;
            type Result = $result;
        }
    )*};
}

macro_rules! notifications {
    ($($params:ty = $name:literal;)*) => {$(
        impl $crate::Notify for $params {
            const NAME: &'static str = $name;
        }
    )*};
}

/// Defines the request and the result of a paged list.
macro_rules! paged {
    ($params:ident = $name:literal -> $result:ident { $items:ident: $item:ident }) => {
        wire! {
            #[doc = concat!("`", $name, "`: one page of the list.")]
            #[derive(Default)]
            pub struct $params: meta {} optional {
                /// The `next_cursor` of the page before.
                cursor: String,
            }

            #[doc = concat!("The result of [`", stringify!($params), "`].")]
            pub struct $result: meta {
                /// This page's items.
                $items: Vec<$item>,
            } decorative {
                /// How long the page stays fresh.
                ttl_ms: Millis,
                /// Who may share a cached copy.
                cache_scope: CacheScope,
            } optional {
                /// Where the next page starts, if there is one. From 2026-07-28 it may be empty.
                next_cursor: String,
            }
        }

        methods! { $params = $name -> $result; }
    };
}
