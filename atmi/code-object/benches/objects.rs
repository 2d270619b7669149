//! Finding, reading and packing, on Debian's rocRAND: seven code objects of eighty kernels.

use std::hint::black_box;

use criterion::Criterion;
use offlane_code_object::{Explicit, Hidden, select, targets};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut criterion = Criterion::default().configure_from_args();
    let library = std::fs::read("/usr/lib/x86_64-linux-gnu/librocrand.so.1")
        .map_err(|error| format!("install the package librocrand1: {error}"))?;
    criterion.bench_function("objects/list the targets of a library", |bencher| {
        bencher.iter(|| targets(black_box(&library)));
    });

    let found = select(&library, &"gfx906:sramecc+:xnack-".parse()?)?;
    criterion.bench_function("objects/read 80 kernels", |bencher| bencher.iter(|| found.parse()));

    let object = found.parse()?;
    let kernel = object.kernels().iter().max_by_key(|it| it.arguments.len()).ok_or("no kernels")?;
    let (zeros, mut block) = (vec![0; kernel.block_size()], vec![0; kernel.block_size()]);
    let values: Vec<_> =
        kernel.explicit_arguments().map(|it| Explicit::Bytes(&zeros[..it.size as usize])).collect();
    let hidden = Hidden::new([1 << 20, 1, 1], [256, 1, 1]);
    kernel.pack(values.iter().copied(), &hidden, &mut block)?;
    criterion.bench_function(
        &format!("objects/pack {} arguments", kernel.arguments.len()),
        |bencher| {
            bencher.iter(|| kernel.pack(black_box(&values).iter().copied(), &hidden, &mut block));
        },
    );
    criterion.final_summary();
    Ok(())
}
