//! Checking the types of a call's arguments against those that its kernel declares.

use atmi::{Argument, Bytes, Item, Kernel, Launch, Local};
use offlane_tests::assert_fails;

use crate::{MODES, PROBES, emulated, on_cpu};

#[test]
fn an_argument_of_the_right_size_and_the_wrong_type_is_refused() {
    let runtime = emulated(MODES[0]).start().unwrap();
    let mixed = runtime.load(PROBES).unwrap().kernel("mixed").unwrap();
    let longs = runtime.zeros::<i64>(8).unwrap();
    let call = |index: usize, argument: &dyn Argument| {
        let mut all: [&dyn Argument; 7] =
            [&1_i8, &Local(32), &2.0, &3_i16, &Local(64), &[0; 4], &longs];
        all[index] = argument;
        // SAFETY: the call is never run.
        unsafe { mixed.call(Launch::linear(8).group([8, 1, 1]), &all) }
    };
    assert_fails(
        call(2, &2_i64),
        &["argument 2 of kernel `mixed` is `double` but was given `i64`"],
    );
    assert_fails(call(2, &[2.0_f32; 2]), &["`[f32; 2]`"]);
    assert_fails(call(2, &longs), &["`double`", "`Buffer<i64>`"]);
    assert_fails(call(5, &[0.0_f32; 4]), &["`int4`"]);
    assert_fails(call(6, &1.0), &["`long*`", "`f64`"]);
    assert_fails(call(6, &runtime.zeros::<f64>(8).unwrap()), &["`Buffer<f64>`", "`address()`"]);
    assert_fails(call(6, &runtime.zeros::<i32>(16).unwrap()), &["`Buffer<i32>`"]);

    let (unsigned, bytes) = (runtime.zeros::<u64>(8).unwrap(), runtime.zeros::<u8>(64).unwrap());
    let allowed: [(usize, &dyn Argument); 6] = [
        (2, &Bytes(&[0; 8])),
        (3, &3_u16),
        (5, &[0_u64; 2]),
        (6, &unsigned),
        (6, &bytes),
        (6, &longs.address()),
    ];
    allowed.into_iter().for_each(|(index, argument)| _ = call(index, argument).unwrap());
}

#[test]
fn a_cpu_implementation_cannot_read_an_integer_as_a_float() {
    let mut kernel = Kernel::new("scale", &[4]);
    kernel.add_cpu(0, |item: &Item<'_>| item.value::<f32>(0).map(drop)).unwrap();
    let run = |argument: &dyn Argument| {
        let call = kernel.call_on_cpu(Launch::linear(1), &[argument]).unwrap();
        on_cpu(1).scope(|scope| scope.spawn(call))
    };
    assert_fails(run(&2), &["argument 0 is not a `f32`"]);
    run(&2.0_f32).unwrap();
}
