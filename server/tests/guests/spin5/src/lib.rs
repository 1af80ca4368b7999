//! The routes of `examples/spin`, on the SDK that has a router of its own and blocking calls.

use anyhow::Result;
use spin_sdk::http::{Params, Request, Response, Router, send};
use spin_sdk::key_value::Store;
use spin_sdk::{http_component, variables};

#[http_component]
async fn handle(request: Request) -> Response {
    // This kind of router goes by the header `spin-path-info`.
    let mut router = Router::suffix();
    router.get("/hello/:name", hello);
    router.get("/notes", list);
    router.get("/notes/:key", read);
    router.put("/notes/:key", write);
    router.delete("/notes/:key", delete);
    router.get_async("/relay/:name", relay);
    router.handle_async(request).await
}

fn part<'a>(params: &'a Params, name: &str) -> &'a str {
    params.get(name).expect("the route has it")
}

fn hello(_: Request, params: Params) -> Result<Response> {
    Ok(Response::new(200, format!("{}, {}!\n", variables::get("greeting")?, part(&params, "name"))))
}

fn list(_: Request, _: Params) -> Result<Response> {
    let keys = Store::open_default()?.get_keys()?;
    Ok(Response::new(200, keys.into_iter().map(|key| key + "\n").collect::<String>()))
}

fn read(_: Request, params: Params) -> Result<Response> {
    let note = Store::open_default()?.get(part(&params, "key"))?;
    Ok(note.map_or_else(|| Response::new(404, ()), |note| Response::new(200, note)))
}

fn write(request: Request, params: Params) -> Result<Response> {
    let (store, key) = (Store::open_default()?, part(&params, "key"));
    let existed = store.exists(key)?;
    store.set(key, request.body())?;
    Ok(Response::new(if existed { 200 } else { 201 }, ()))
}

fn delete(_: Request, params: Params) -> Result<Response> {
    Store::open_default()?.delete(part(&params, "key"))?;
    Ok(Response::new(204, ()))
}

async fn relay(_: Request, params: Params) -> Result<Response> {
    let url = format!("http://notes.spin.internal/hello/{}", part(&params, "name"));
    Ok(send(Request::get(url)).await?)
}
