//! An authorization server that signs everyone in, rotates refresh tokens, and can be told to misbehave.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use axum::extract::ConnectInfo;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use mcp_core::unguessable_id;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use crate::rig::{merged, serve};

#[derive(Clone)]
pub(crate) struct Issuer {
    pub(crate) id: String,
    pub(crate) origin: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) metadata: Value,
    pub(crate) metadata_path: String,
    pub(crate) keys: Vec<Key>,
    pub(crate) lifetime: u64,
    pub(crate) keeps_refresh_tokens: bool,
    pub(crate) withheld_scope: &'static str,
    /// What was asked for, by code or refresh token.
    pub(crate) grants: HashMap<String, Value>,
    /// Every token that was issued.
    pub(crate) issued: Vec<String>,
    /// Tokens and keys wait while a test holds this.
    pub(crate) gate: Arc<tokio::sync::Mutex<()>>,
    replacements: HashMap<String, Replacement>,
    requests: Vec<Seen>,
}

type Replacement = Box<dyn Fn(&Seen) -> Response + Send>;

#[derive(Clone)]
pub(crate) struct Seen {
    pub(crate) peer: SocketAddr,
    pub(crate) path: String,
    pub(crate) headers: HeaderMap,
    /// The query, the form or the JSON body.
    pub(crate) values: Value,
}

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) id: String,
    pub(crate) der: Vec<u8>,
}

pub(crate) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

impl Key {
    pub(crate) fn new() -> Self {
        let der = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap().to_pkcs8v1().unwrap();
        Self { id: unguessable_id(), der: der.as_ref().to_vec() }
    }

    pub(crate) fn jwk(&self) -> Value {
        let jwk = Jwk::from_encoding_key(&EncodingKey::from_ec_der(&self.der), Algorithm::ES256).unwrap();
        merged(json!(jwk), json!({"kid": self.id}))
    }

    pub(crate) fn sign(&self, token_type: &str, claims: &Value) -> String {
        let header =
            Header { kid: Some(self.id.clone()), typ: Some(token_type.into()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, claims, &EncodingKey::from_ec_der(&self.der)).unwrap()
    }
}

impl Issuer {
    pub(crate) async fn start() -> Self {
        Self::at("", "/.well-known/oauth-authorization-server").await
    }

    pub(crate) async fn at(issuer_path: &str, metadata_path: &str) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let origin = serve(Router::new().fallback(move |request, body| answer(shared.clone(), request, body))).await;
        let id = format!("{origin}{issuer_path}");
        let metadata = json!({
            "issuer": id,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "introspection_endpoint": format!("{origin}/introspect"),
            "jwks_uri": format!("{origin}/jwks"),
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": true,
        });
        let (metadata_path, keys) = (metadata_path.into(), vec![Key::new()]);
        *state.lock().unwrap() = State { metadata, metadata_path, keys, lifetime: 3600, ..State::default() };
        Self { id, origin, state }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Answers `path` with `reply` from now on.
    pub(crate) fn replace<R: IntoResponse>(&self, path: &str, reply: impl Fn(&Seen) -> R + Send + 'static) {
        self.state().replacements.insert(path.into(), Box::new(move |seen| reply(seen).into_response()));
    }

    pub(crate) fn restore(&self, path: &str) {
        self.state().replacements.remove(path);
    }

    pub(crate) fn seen(&self, path: &str) -> Vec<Seen> {
        self.state().requests.iter().filter(|seen| seen.path == path).cloned().collect()
    }

    /// The value of `name` in each request for `path`.
    pub(crate) fn values(&self, path: &str, name: &str) -> Vec<Value> {
        self.seen(path).iter().map(|seen| seen.values[name].clone()).collect()
    }

    /// The claims of a good token for `audience`, with `changes`.
    pub(crate) fn claims(&self, audience: &str, changes: Value) -> Value {
        merged(json!({"iss": self.id, "sub": "user-a", "aud": audience, "exp": now() + 3600}), changes)
    }

    pub(crate) fn token(&self, audience: &str, changes: Value) -> String {
        self.state().keys[0].sign("at+jwt", &self.claims(audience, changes))
    }
}

async fn answer(state: Arc<Mutex<State>>, request: Parts, body: String) -> Response {
    let form = request.uri.query().unwrap_or(&body).as_bytes();
    let values = body.parse().unwrap_or_else(|_| form_urlencoded::parse(form).into_owned().collect());
    let ConnectInfo(peer) = *request.extensions.get().unwrap();
    let seen = Seen { peer, path: request.uri.path().into(), headers: request.headers, values };
    let response = state.lock().unwrap().answer(&seen);
    if matches!(seen.path.as_str(), "/token" | "/jwks") {
        let gate = state.lock().unwrap().gate.clone();
        drop(gate.lock().await);
    }
    response
}

impl State {
    fn answer(&mut self, seen: &Seen) -> Response {
        self.requests.push(seen.clone());
        if let Some(replacement) = self.replacements.get(&seen.path) {
            return replacement(seen);
        }
        match seen.path.as_str() {
            path if path == self.metadata_path => Json(self.metadata.clone()).into_response(),
            "/jwks" => Json(json!({"keys": self.keys.iter().map(Key::jwk).collect::<Vec<_>>()})).into_response(),
            "/register" => Json(json!({"client_id": unguessable_id()})).into_response(),
            "/authorize" => self.authorize(&seen.values).into_response(),
            "/token" => match self.grant_of(&seen.values) {
                Some(grant) => Json(self.issue(grant, &seen.values)).into_response(),
                None => (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response(),
            },
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    }

    fn authorize(&mut self, query: &Value) -> Redirect {
        let code = unguessable_id();
        self.grants.insert(code.clone(), query.clone());
        let [state, issuer, target] = [&query["state"], &self.metadata["issuer"], &query["redirect_uri"]].map(text);
        let answer = [("code", code.as_str()), ("state", state), ("iss", issuer)];
        Redirect::to(Url::parse_with_params(target, answer).unwrap().as_str())
    }

    fn grant_of(&mut self, form: &Value) -> Option<Value> {
        match text(&form["grant_type"]) {
            "authorization_code" => {
                let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, text(&form["code_verifier"]).as_bytes()));
                let is_same = |asked: &Value| {
                    asked["code_challenge"] == challenge && asked["redirect_uri"] == form["redirect_uri"]
                };
                self.grants.remove(text(&form["code"])).filter(is_same)
            }
            "refresh_token" if self.keeps_refresh_tokens => self.grants.get(text(&form["refresh_token"])).cloned(),
            "refresh_token" => self.grants.remove(text(&form["refresh_token"])),
            _ => Some(form.clone()),
        }
    }

    fn issue(&mut self, grant: Value, form: &Value) -> Value {
        let scopes = text(&grant["scope"]).split(' ').filter(|scope| *scope != self.withheld_scope);
        let claims = json!({
            "iss": self.metadata["issuer"],
            "sub": "user-a",
            "aud": grant.get("audience").unwrap_or(&grant["resource"]),
            "scope": scopes.collect::<Vec<_>>(),
            "jti": unguessable_id(),
            "exp": now() + 3600,
        });
        let token = self.keys[0].sign("at+jwt", &claims);
        let mut answer = json!({"access_token": token, "token_type": "bearer", "expires_in": self.lifetime});
        self.issued.push(token);
        if form["grant_type"] == "authorization_code"
            || form["grant_type"] == "refresh_token" && !self.keeps_refresh_tokens
        {
            let refresh_token = unguessable_id();
            answer["refresh_token"] = refresh_token.clone().into();
            self.issued.push(refresh_token.clone());
            self.grants.insert(refresh_token, grant);
        }
        answer
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
