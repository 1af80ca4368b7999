//! The entry point for `wasi:http` 0.2.

use std::io::{Read, Write};

use wasip2::exports::http::incoming_handler::Guest;
use wasip2::http::types::{
    Fields, IncomingRequest, Method, OutgoingBody, OutgoingResponse, ResponseOutparam,
};

use crate::{CHOSEN, Result};

// As constants, these keep the code that makes inputs out of the artifact.
const RUN: fn(&[u8]) -> Result<Vec<u8>> = CHOSEN.run;
const CONTENT_TYPE: &str = CHOSEN.content_type;

struct Entry;

wasip2::http::proxy::export!(Entry);

impl Guest for Entry {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        let sent = match read(&request).and_then(|input| RUN(&input)) {
            Ok(output) => respond(out, 200, CONTENT_TYPE, &output),
            Err(error) => respond(out, 400, "text/plain", error.to_string().as_bytes()),
        };
        sent.unwrap_or_else(|error| eprintln!("the response was not delivered: {error}"));
    }
}

fn read(request: &IncomingRequest) -> Result<Vec<u8>> {
    let mut input = Vec::new();
    if !matches!(request.method(), Method::Get) {
        let body = request.consume().or(Err("the body is taken"))?;
        body.stream().or(Err("the stream is taken"))?.read_to_end(&mut input)?;
    }
    Ok(input)
}

fn respond(out: ResponseOutparam, status: u16, content_type: &str, output: &[u8]) -> Result<()> {
    let response =
        OutgoingResponse::new(Fields::from_list(&[("content-type".into(), content_type.into())])?);
    response.set_status_code(status).or(Err("the status is not valid"))?;
    let body = response.body().or(Err("the body is taken"))?;
    ResponseOutparam::set(out, Ok(response));
    body.write().or(Err("the stream is taken"))?.write_all(output)?;
    Ok(OutgoingBody::finish(body, None)?)
}
