//! How a file of evidence is served.

use axum::http::header;
use axum::response::{IntoResponse, Response};

/// A stranger's file is only ever an image or a download, and is sandboxed should a browser think otherwise.
/// `name` has to be one that `earnest-app` has made safe.
pub fn evidence_file(name: &str, image_type: Option<&str>, bytes: Vec<u8>) -> Response {
    let manner = if image_type.is_some() { "inline" } else { "attachment" };
    let disposition = if name.is_ascii() {
        format!("{manner}; filename=\"{name}\"")
    } else {
        let encoded: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
        format!("{manner}; filename*=UTF-8''{}", encoded.replace('+', "%20"))
    };
    let headers = [
        (header::CONTENT_TYPE, image_type.unwrap_or("application/octet-stream")),
        (header::CONTENT_DISPOSITION, &disposition),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'; sandbox"),
    ];
    (headers, bytes).into_response()
}
