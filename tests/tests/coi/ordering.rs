//! Random programs over two processes and four pipelines, compared with running them one step at a
//! time.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::mpsc;

use coi::{Access, Buffer, Pipeline, UserEvent};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::{Sink, contents, mixing, number};

const SIZE: usize = 8;

/// Pipeline and buffer `n` belong to process `n % 2`.
fn check<S: Strategy>(programs: S, test: impl Fn(&[Sink; 2], &mut [Pipeline; 4], S::Value)) {
    let sinks = [Sink::start(), Sink::start()];
    let pipelines =
        RefCell::new([0, 1, 2, 3].map(|index| sinks[index % 2].process.pipeline().unwrap()));
    let config = Config {
        rng_seed: RngSeed::Fixed(2),
        cases: 200,
        failure_persistence: None,
        ..Config::default()
    };
    let run = |program| {
        test(&sinks, &mut pipelines.borrow_mut(), program);
        Ok(())
    };
    TestRunner::new(config).run(&programs, run).unwrap();
}

#[test]
fn no_call_starts_before_its_pipeline_and_its_dependencies_allow() {
    let call = (0..4_usize, 0..100_u64, prop::collection::vec(any::<Index>(), 0..3));
    check(prop::collection::vec(call, 1..25), |sinks, pipelines, program| {
        let (sleep, go) = (sinks.each_ref().map(|sink| sink.function("sleep")), UserEvent::new());
        let (mut calls, mut edges) = (Vec::<coi::Pending<'_>>::new(), Vec::new());
        for (index, (pipeline, micros, picks)) in program.iter().enumerate() {
            let mut launch = number(*micros);
            // One past the earlier calls stands for the user event.
            for earlier in picks.iter().map(|pick| pick.index(index + 1)) {
                launch.after(&calls.get(earlier).map_or_else(|| go.event(), coi::Pending::event));
                edges.extend((earlier < index).then_some((earlier, index)));
            }
            edges.extend(
                program[..index]
                    .iter()
                    .rposition(|other| other.0 == *pipeline)
                    .map(|earlier| (earlier, index)),
            );
            calls.push(pipelines[*pipeline].submit(&sleep[pipeline % 2], launch).unwrap());
        }
        go.signal();
        let spans: Vec<[u64; 2]> = calls
            .into_iter()
            .map(|call| bytemuck::pod_read_unaligned(&call.wait().unwrap()))
            .collect();
        for (earlier, later) in edges {
            assert!(spans[earlier][1] <= spans[later][0], "call {later} overtook call {earlier}");
        }
    });
}

#[derive(Clone, Debug)]
enum Step {
    Mix { other_pipeline: bool, source: Range<usize> },
    Write,
    Read,
    Copy { from: usize },
}

fn range() -> impl Strategy<Value = Range<usize>> {
    (0..SIZE, 0..SIZE).prop_map(|(a, b)| a.min(b)..a.max(b) + 1)
}

#[test]
fn work_on_buffers_takes_effect_in_the_order_it_was_asked_for() {
    let step = prop_oneof![
        5 => (any::<bool>(), range()).prop_map(|(other_pipeline, source)| Step::Mix { other_pipeline, source }),
        1 => Just(Step::Write),
        1 => Just(Step::Read),
        1 => (0..4_usize).prop_map(|from| Step::Copy { from }),
    ];
    let steps = prop::collection::vec(
        (step, 0..4_usize, range(), any::<u8>(), prop::bool::weighted(0.15)),
        1..40,
    );
    check(steps, |sinks, pipelines, program| {
        let mut buffers = [0, 1, 2, 3].map(|index| sinks[index % 2].process.buffer(SIZE).unwrap());
        buffers[3] = sinks[1].process.wrap_host([0; SIZE]).unwrap();
        let part = |index: usize, range: &Range<usize>| -> Buffer {
            buffers[index].sub_buffer(range.start, range.len()).unwrap()
        };
        let mix = sinks.each_ref().map(|sink| sink.function("mix"));
        let (mut model, mut gates, (sender, reads)) =
            ([[0_u8; SIZE]; 4], Vec::new(), mpsc::channel());
        for (step, index, bytes, salt, held) in program {
            let (target, gate) = (part(index, &bytes), held.then(UserEvent::new));
            let after: Vec<_> = gate.iter().map(UserEvent::event).collect();
            gates.extend(gate);
            match step {
                Step::Mix { other_pipeline, source } => {
                    let mut launch = mixing(&target, salt.into());
                    launch.buffer(&part(index ^ 2, &source), Access::Read);
                    let pipeline = &mut pipelines[index ^ (2 * usize::from(other_pipeline))];
                    drop(
                        pipeline
                            .submit(
                                &mix[index % 2],
                                after.iter().fold(&mut launch, coi::Launch::after),
                            )
                            .unwrap(),
                    );
                    let salt = model[index ^ 2][source]
                        .iter()
                        .fold(salt, |sum, byte| sum.wrapping_add(*byte));
                    model[index][bytes]
                        .iter_mut()
                        .for_each(|byte| *byte = byte.wrapping_mul(3).wrapping_add(salt));
                }
                Step::Write => {
                    target.write_after(&after, 0, vec![salt; bytes.len()]).unwrap();
                    model[index][bytes].fill(salt);
                }
                Step::Read => {
                    let (sender, expected) = (sender.clone(), model[index][bytes].to_vec());
                    target
                        .read_after(&after, 0, target.len(), move |read| {
                            sender.send((read, expected)).unwrap()
                        })
                        .unwrap();
                }
                Step::Copy { from } => {
                    target.copy_after(&after, 0, &part(from, &(0..bytes.len()))).unwrap();
                    let source = model[from];
                    model[index][bytes.clone()].copy_from_slice(&source[..bytes.len()]);
                }
            }
        }
        // Opening the last gate first gives later work every chance to overtake.
        gates.into_iter().rev().for_each(UserEvent::signal);
        assert_eq!(buffers.each_ref().map(contents), model.map(Vec::from));
        drop(sender);
        reads.iter().for_each(|(read, expected)| assert_eq!(read, expected));
    });
}
