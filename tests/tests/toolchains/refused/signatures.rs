//! Signatures that cannot work, as far as syntax can tell.

use offload_engine::kernel;

#[kernel]
async fn asynchronous() {}

#[kernel]
fn generic<T>(value: T) {}

#[kernel]
fn method(&self) {}

#[kernel]
fn pointer(values: *const f32) {}

#[kernel]
fn borrowed_result(text: &str) -> &str {
    text
}

#[kernel]
fn nested_borrow(text: Vec<&str>) {}

#[kernel]
fn long_lived(text: &'static str) {}

#[kernel]
fn closure(work: impl Fn()) {}

#[kernel]
fn handle(state: &offload_engine::Handle<u8>) {}

#[kernel]
fn mutable_text(text: &mut str) {}

#[kernel]
fn nameless();

#[kernel(fast)]
fn unknown_option() {}

#[kernel]
struct NotAFunction;

#[kernel]
fn boxed_error() -> Result<(), Box<dyn std::error::Error>> {}

fn main() {}
