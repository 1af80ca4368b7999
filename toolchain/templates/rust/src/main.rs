use wstd::http::{Body, Error, Request, Response, StatusCode};

#[wstd::http_server]
async fn main(request: Request<Body>) -> Result<Response<Body>, Error> {
    let (status, text) = match request.uri().path() {
        "/" => {
            let greeting = std::env::var("GREETING").unwrap_or_default();
            (StatusCode::OK, format!("{greeting} from Rust!\n"))
        }
        _ => (StatusCode::NOT_FOUND, "Not found\n".to_owned()),
    };
    Ok(Response::builder().status(status).header("content-type", "text/plain").body(text.into())?)
}
