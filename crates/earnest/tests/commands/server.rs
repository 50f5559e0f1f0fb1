//! A running `earnest serve`.

use anyhow::Result;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use crate::home::{Home, Running, text};

pub struct Api {
    pub url: String,
    pub token: String,
    pub process: Running,
    client: reqwest::Client,
}

pub async fn answer(request: RequestBuilder) -> Result<(u16, Value)> {
    let response = request.send().await?;
    Ok((response.status().as_u16(), response.json().await?))
}

impl Api {
    pub async fn start(home: &Home, arguments: &[&str]) -> Result<Self> {
        let mut process = home.start(&[&["serve", "--listen", "127.0.0.1:0"], arguments].concat())?;
        let ready = process.until("ready").await?;
        let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self {
            client,
            url: text(&ready["url"]),
            token: ready["token"].as_str().unwrap_or_default().into(),
            process,
        })
    }

    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    pub fn call(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, &format!("/api/v1{path}")).bearer_auth(&self.token)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        let (status, json) = answer(self.call(Method::GET, path)).await?;
        anyhow::ensure!(status == 200, "{path}: {json}");
        Ok(json)
    }

    pub async fn spend(&self, path: &str, key: &str, body: &Value) -> Result<(u16, Value)> {
        answer(self.call(Method::POST, path).header("idempotency-key", key).json(body)).await
    }
}
