//! The example of an HTTP service, against libjpeg's own `cjpeg` and `djpeg`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use offlane_tests::output_of;

use crate::cargo;

struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// The status and the body of the response.
fn post(address: &str, body: &[u8]) -> (u16, Vec<u8>) {
    let (mut connection, mut response) = (TcpStream::connect(address).unwrap(), Vec::new());
    write!(connection, "POST / HTTP/1.1\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
    connection.write_all(body).and_then(|()| connection.read_to_end(&mut response)).unwrap();
    let head = response.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
    (str::from_utf8(&response[9..12]).unwrap().parse().unwrap(), response[head + 4..].into())
}

#[test]
fn the_jpeg_service_decodes_good_images_among_bad_ones() {
    let folder = tempfile::tempdir().unwrap();
    let pixels = (0..3 * 320 * 200).map(|at: u32| (at % 960 * (at / 960) / 97) as u8);
    std::fs::write(
        folder.path().join("in.ppm"),
        [b"P6 320 200 255\n".into(), Vec::from_iter(pixels)].concat(),
    )
    .unwrap();
    let line = "cjpeg in.ppm > good.jpg && djpeg good.jpg > expected.ppm";
    output_of(Command::new("sh").args(["-c", line]).current_dir(&folder));
    let [good, expected] =
        ["good.jpg", "expected.ppm"].map(|it| std::fs::read(folder.path().join(it)).unwrap());
    // Its frame claims to be 65,000 pixels square, which is 12 GB.
    let (mut huge, frame) =
        (good.clone(), good.windows(2).position(|it| it == [0xff, 0xc0]).unwrap());
    huge[frame + 5..][..4].copy_from_slice(&[0xfd, 0xe8, 0xfd, 0xe8]);

    let mut command = cargo("run --quiet --package jpeg-service");
    let mut service =
        Service(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut errors = service.0.stderr.take().unwrap();
    let errors = std::thread::spawn(move || std::io::read_to_string(&mut errors).unwrap());
    let Some(line) = BufReader::new(service.0.stdout.as_mut().unwrap()).lines().next() else {
        panic!("the service did not start: {}", errors.join().unwrap())
    };
    let line = line.unwrap();
    let address = line.strip_prefix("listening on http://").unwrap();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for (bad, said) in [
                    (&b"not an image"[..], "exit code 1"),
                    (&good[..30], "exit code 1"),
                    (&huge, "SIGABRT"),
                ] {
                    let (status, body) = post(address, bad);
                    assert_eq!(
                        (status, String::from_utf8(body).unwrap().contains(said)),
                        (422, true)
                    );
                    assert!(post(address, &good) == (200, expected.clone()));
                }
            });
        }
    });
    drop(service);
    assert!(errors.join().unwrap().contains("Not a JPEG file"));
}
