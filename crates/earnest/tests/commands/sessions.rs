//! Signing in to `earnest serve`, and out again.

use anyhow::Result;
use earnest_sandbox::Sandbox;
use reqwest::Method;

use crate::home::{Home, eventually, text};
use crate::server::{Api, answer};

async fn sign_in(api: &Api) -> Result<String> {
    let response = api.call(Method::POST, "/sign-in").send().await?;
    assert!(!response.headers().contains_key("set-cookie"));
    Ok(text(&response.json::<serde_json::Value>().await?["token"]))
}

async fn status(api: &Api, method: Method, path: &str, token: &str) -> Result<u16> {
    Ok(answer(api.anonymous(method, &format!("/api/v1{path}")).bearer_auth(token)).await?.0)
}

async fn is_admitted(api: &Api, token: &str) -> Result<bool> {
    Ok(status(api, Method::GET, "/wallet/balance", token).await? == 200)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_and_its_stream_end_at_sign_out_or_a_restart_and_no_cookie_counts() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "user").with("EARNEST_TOKEN", &"t".repeat(32));
    home.json(&["init"]).await?;
    let mut api = Api::start(&home, &[]).await?;
    let first = sign_in(&api).await?;
    let second = sign_in(&api).await?;
    assert!(is_admitted(&api, &first).await?);
    assert_eq!(status(&api, Method::POST, "/sign-in", &first).await?, 401);

    let port = api.url.rsplit(':').next().unwrap();
    let by_cookie = api.anonymous(Method::GET, "/api/v1/wallet/balance");
    assert_eq!(answer(by_cookie.header("cookie", format!("earnest-{port}={}", api.token))).await?.0, 401);

    let stream = api.anonymous(Method::GET, "/api/v1/events").bearer_auth(&first).send().await?.error_for_status()?;
    assert_eq!(status(&api, Method::POST, "/sign-out", &first).await?, 200);
    eventually(stream.text()).await??;
    assert!(!is_admitted(&api, &first).await? && is_admitted(&api, &second).await?);

    assert_eq!(status(&api, Method::POST, "/sign-out", &api.token).await?, 200);
    assert!(!is_admitted(&api, &second).await? && is_admitted(&api, &api.token).await?);

    let third = sign_in(&api).await?;
    api.process.signal("TERM").await?;
    let api = Api::start(&home, &[]).await?;
    assert!(!is_admitted(&api, &third).await? && is_admitted(&api, &api.token).await?);
    Ok(())
}
