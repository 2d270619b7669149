//! OpenCL's images and samplers against PoCL's, through HSA's extension and ROCm's device library.

use fastrand::Rng;
use offlane_hsa::sys::*;
use offlane_tests::jobs::{Argument, Image, Job, Sampler};

use super::{Setup, on_pocl, with_devices};
use crate::assert_none;

const SOURCE: &str = include_str!("../../../opencl/results/images.cl");

const ITEMS: usize = 64;

/// Powers of two keep a normalised coordinate exact.
const SIZE: [usize; 3] = [8, 4, 2];

/// Each family of descriptors, and gfx90a's own way to sample.
const SETUPS: [Setup; 6] = [
    Setup(15, 1, "gfx906"),
    Setup(19, 2, "gfx90a"),
    Setup(22, 2, "gfx1030"),
    Setup(22, 3, "gfx1100/64"),
    Setup(22, 2, "gfx1201"),
    Setup(19, 0, "gfx900"),
];

const FLOATS: hsa_ext_image_format_t = hsa_ext_image_format_t {
    channel_type: HSA_EXT_IMAGE_CHANNEL_TYPE_FLOAT,
    channel_order: HSA_EXT_IMAGE_CHANNEL_ORDER_RGBA,
};

/// An image of each shape, whose small integers are blended without rounding.
fn shapes(is_output: bool, random: &mut Rng) -> Vec<Argument> {
    let [width, height, depth] = SIZE;
    let sizes = [[width, 1, 1], [width, height, 1], SIZE, [width, depth, 1], SIZE, [width, 1, 1]];
    let images = (HSA_EXT_IMAGE_GEOMETRY_1D..).zip(sizes).map(|(geometry, size)| {
        let count = 4 * size.iter().product::<usize>();
        let bytes = (0..count).flat_map(|_| f32::from(random.i8(..)).to_le_bytes()).collect();
        Argument::Image(Image { geometry, size, format: FLOATS, bytes, is_output })
    });
    images.collect()
}

fn sampling(random: &mut Rng) -> Vec<(String, Job)> {
    let modes = HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE
        ..=HSA_EXT_SAMPLER_ADDRESSING_MODE_MIRRORED_REPEAT;
    let samplers = modes.flat_map(|address_mode| {
        (0..4).map(move |bits| Sampler {
            address_mode,
            filter_mode: bits & 1,
            coordinate_mode: bits >> 1,
        })
    });
    // OpenCL repeats an image only by normalised coordinates.
    let valid = samplers.filter(|it| {
        it.coordinate_mode == 1 || it.address_mode < HSA_EXT_SAMPLER_ADDRESSING_MODE_REPEAT
    });
    let job = |sampler: Sampler| {
        // No place is at the edge of a texel, where mirroring may choose either.
        let mut place =
            |size: usize| random.i32(-4 * size as i32..8 * size as i32) as f32 / 4.0 + 0.125;
        let places = Vec::from_iter(
            (0..ITEMS).map(|_| [place(SIZE[0]), place(SIZE[1]), place(SIZE[2]), 0.0]),
        );
        let others = [
            Argument::Sampler(sampler),
            Argument::value(sampler.coordinate_mode),
            Argument::input(&places),
            Argument::output(&[[0_f32; 4]; 8 * ITEMS]),
        ];
        let arguments = [&shapes(false, random)[..], &others].concat();
        (format!("{sampler:?}"), Job::linear("sample", ITEMS, ITEMS as u16, arguments))
    };
    valid.map(job).collect()
}

fn conversions(random: &mut Rng) -> Vec<(String, Job)> {
    // Each type, with its bytes and the kernel's number for its kind.
    let types = [
        (HSA_EXT_IMAGE_CHANNEL_TYPE_SNORM_INT8, 1, 0),
        (HSA_EXT_IMAGE_CHANNEL_TYPE_SNORM_INT16, 2, 0),
        (HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT8, 1, 0),
        (HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT16, 2, 0),
        (HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT8, 1, 1),
        (HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT16, 2, 1),
        (HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT32, 4, 1),
        (HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8, 1, 2),
        (HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT16, 2, 2),
        (HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32, 4, 2),
        (HSA_EXT_IMAGE_CHANNEL_TYPE_HALF_FLOAT, 2, 0),
        (HSA_EXT_IMAGE_CHANNEL_TYPE_FLOAT, 4, 0),
    ];
    // PoCL has no others.
    let orders = [
        (HSA_EXT_IMAGE_CHANNEL_ORDER_A, 1),
        (HSA_EXT_IMAGE_CHANNEL_ORDER_RGBA, 4),
        (HSA_EXT_IMAGE_CHANNEL_ORDER_BGRA, 4),
        (HSA_EXT_IMAGE_CHANNEL_ORDER_ARGB, 4),
    ];
    let mut jobs = Vec::new();
    for (channel_type, width, kind) in types {
        for (channel_order, channels) in orders.into_iter().take(if width == 1 { 4 } else { 2 }) {
            // PoCL takes a lone half for an integer.
            if channel_type == HSA_EXT_IMAGE_CHANNEL_TYPE_HALF_FLOAT && channels == 1 {
                continue;
            }
            let format = hsa_ext_image_format_t { channel_type, channel_order };
            // No float is a NaN.
            let mask =
                if channel_type >= HSA_EXT_IMAGE_CHANNEL_TYPE_HALF_FLOAT { 0xbf } else { 0xff };
            let bytes = Vec::from_iter((0..ITEMS * channels * width).map(|_| random.u8(..) & mask));
            let image = |is_output| {
                let (geometry, size) = (HSA_EXT_IMAGE_GEOMETRY_2D, [ITEMS / 4, 4, 1]);
                Argument::Image(Image { geometry, size, format, bytes: bytes.clone(), is_output })
            };
            // Some are beyond what the format holds. Below -1, PoCL stores the other code for -1.
            let values = Vec::from_iter((0..4 * ITEMS).map(|_| match kind {
                0 => (random.i32(-128..192) as f32 / 128.0).to_bits(),
                _ => (random.i32(..) >> random.u32(..32)) as u32,
            }));
            let arguments = vec![
                image(false),
                image(true),
                Argument::value(kind),
                Argument::input(&values),
                Argument::output(&values),
            ];
            jobs.push((
                format!("{format:?}"),
                Job::linear("convert", ITEMS, ITEMS as u16, arguments),
            ));
        }
    }
    jobs
}

/// OpenCL lets a normalised integer be 1.5 ulp out, and PoCL multiplies by a reciprocal.
fn agrees(job: &Job, ours: u32, theirs: u32, output: usize) -> bool {
    let is_normalised = matches!(&job.arguments[0], Argument::Image(it) if it.format.channel_type <= HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT16);
    let are_zeros = job.kernel == "sample" && (ours | theirs) << 1 == 0;
    are_zeros || ours.abs_diff(theirs) <= u32::from(is_normalised && output == 1)
}

#[test]
fn every_shape_sampler_and_format_gives_what_pocl_does() {
    with_devices(|| {
        let random = &mut Rng::with_seed(crate::seeds().start);
        let store =
            ("stores".into(), Job::linear("store", ITEMS, ITEMS as u16, shapes(true, random)));
        let (jobs, pocl) =
            ([sampling(random), conversions(random), vec![store]].concat(), on_pocl(SOURCE));
        let expected = Vec::from_iter(jobs.iter().map(|(name, job)| pocl.run(job).expect(name)));
        let mut failures = Vec::new();
        for setup in SETUPS {
            let program = setup.load(SOURCE, &[]);
            for ((name, job), expected) in jobs.iter().zip(&expected) {
                for (output, pair) in program.run(job).expect(name).iter().zip(expected).enumerate()
                {
                    let [ours, theirs] =
                        [pair.0, pair.1].map(|it| bytemuck::pod_collect_to_vec::<u8, u32>(it));
                    let wrong =
                        (0..theirs.len()).find(|&at| !agrees(job, ours[at], theirs[at], output));
                    failures.extend(wrong.map(|at| {
                        format!(
                            "{setup}, {name}: word {at} of output {output} is {:#x}, not {:#x}",
                            ours[at], theirs[at]
                        )
                    }));
                }
            }
        }
        assert_none(&failures);
    });
}
