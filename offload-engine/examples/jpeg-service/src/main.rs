//! An HTTP service that turns a JPEG into a PPM with libjpeg, and survives bad ones.
//!
//! ```sh
//! cargo run -p jpeg-service -- 8080
//! curl --data-binary @photo.jpg http://127.0.0.1:8080 > photo.ppm
//! ```
//!
//! Given a bad file, libjpeg calls `exit`. Given a hostile one, it may take gigabytes or hours, or be
//! taken over. Each of those fails one request, and the service goes on.

mod http;

use std::ffi::{c_uint, c_void};
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use offload_engine::{Device, Error, Pool, Sandbox, kernel};

const CONNECTIONS: usize = 32;

type Allocator = unsafe extern "C" fn(*mut c_void, c_uint, c_uint) -> *mut u8;

#[allow(unsafe_code)]
unsafe extern "C" {
    fn decode_jpeg(file: *const u8, length: usize, allocate: Allocator, context: *mut c_void);
}

#[kernel]
#[allow(unsafe_code)]
fn to_ppm(jpeg: &[u8]) -> Vec<u8> {
    unsafe extern "C" fn allocate(ppm: *mut c_void, width: c_uint, height: c_uint) -> *mut u8 {
        // SAFETY: this is the vector from below, which nothing else uses during the call.
        let ppm = unsafe { &mut *ppm.cast::<Vec<u8>>() };
        *ppm = format!("P6\n{width} {height}\n255\n").into();
        let header = ppm.len();
        ppm.resize(header + 3 * width as usize * height as usize, 0);
        ppm[header..].as_mut_ptr()
    }
    let mut ppm = Vec::<u8>::new();
    // SAFETY: the pointers are good for the call. If libjpeg itself goes wrong, only the device is hurt.
    unsafe { decode_jpeg(jpeg.as_ptr(), jpeg.len(), allocate, (&raw mut ppm).cast()) };
    ppm
}

fn answer(pool: &Pool, jpeg: &[u8]) -> (&'static str, Vec<u8>) {
    match pool.run(to_ppm(jpeg)) {
        Ok(ppm) => ("200 OK", ppm),
        Err(Error::Crashed(crash)) => (
            "422 Unprocessable Content",
            format!("the decoder ended with {}\n", crash.exit()).into(),
        ),
        Err(error @ Error::TimedOut { .. }) => {
            ("422 Unprocessable Content", format!("{error}\n").into())
        }
        Err(error) => ("503 Service Unavailable", format!("{error}\n").into()),
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port = std::env::args().nth(1).map_or(Ok(0), |word| {
        word.parse().map_err(|_| format!("{word:?} is not a port; give a number, or none for any"))
    })?;
    let pool = Pool::builder()
        .timeout(Duration::from_secs(5))
        .each(Device::builder().sandbox(Sandbox::new()).memory_limit(256 << 20))
        .build()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    println!("listening on http://{}", listener.local_addr()?);
    let serve = || {
        for connection in listener.incoming() {
            if let Err(error) =
                connection.and_then(|it| http::serve(&it, |body| answer(&pool, body)))
            {
                eprintln!("a connection failed: {error}");
            }
        }
    };
    std::thread::scope(|scope| (0..CONNECTIONS).for_each(|_| _ = scope.spawn(serve)));
    Ok(())
}
