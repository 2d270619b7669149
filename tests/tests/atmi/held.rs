//! Tasks that are created before they may run, and templates, which can close a cycle.

use std::sync::Mutex;

use atmi::{State, Task};
use offlane_tests::assert_fails;

use crate::on_cpu;

#[test]
fn templates_can_be_filled_in_any_order() {
    let (runtime, log) = (on_cpu(2), Mutex::new(Vec::new()));
    let mut order: Vec<usize> = (0..2000).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    let outcome = runtime.scope(|scope| {
        let (templates, log) =
            (Vec::from_iter(order.iter().map(|_| runtime.template().unwrap())), &log);
        order.iter().try_for_each(|&step| {
            let task = scope.task().after(step.checked_sub(1).map(|before| templates[before]));
            task.fill(templates[step], move || log.lock().unwrap().push(step)).map(drop)
        })
    });
    outcome.unwrap();
    assert!(log.into_inner().unwrap().into_iter().eq(0..2000));
}

#[test]
fn a_fill_that_would_close_a_cycle_is_refused_and_can_be_repeated() {
    let runtime = on_cpu(1);
    let (template, group, ordered) =
        (runtime.template().unwrap(), runtime.group(), runtime.ordered_group());
    let near = ordered.task().after([template]).spawn(|| ()).unwrap();
    let far = group.task().after([near]).spawn(|| ()).unwrap();
    for task in [
        group.task().after([template]),
        group.task().after([far]),
        group.task().after_group(&ordered),
        ordered.task(),
    ] {
        assert_fails(task.fill(template, || ()), &["cycle"]);
    }
    assert_fails(runtime.activate(template), &["is a template"]);
    assert_eq!(runtime.state(far).unwrap(), State::Waiting);
    group.task().fill(template, || ()).unwrap();
    runtime.wait(far).unwrap();
    assert_fails(group.task().fill(template, || ()), &["filled already"]);
    assert_fails(runtime.activate(far), &["active already"]);
}

#[test]
fn waiting_for_what_nobody_will_start_is_an_error_for_that_task_alone() {
    let runtime = on_cpu(1);
    let unrelated = runtime.group().task().create(|| ()).unwrap();
    let outcome = runtime.scope(|scope| {
        let forgotten = scope.task().name("forgotten").create(|| unreachable!())?;
        scope.task().after([forgotten, runtime.template()?]).spawn(|| unreachable!())
    });
    assert_fails(outcome, &["never activated"]);
    runtime.activate(unrelated).unwrap();
    runtime.wait(unrelated).unwrap();
}

#[test]
fn a_scope_whose_task_comes_after_the_one_that_opened_it_ends_with_an_error() {
    let (runtime, mut ran) = (on_cpu(1), [false; 3]);
    let [free, stuck, behind] = &mut ran;
    let open = || {
        runtime.scope(|inner| {
            inner.spawn(|| *free = true)?;
            let knot = inner.task().name("knot").after(Task::current()).spawn(|| *stuck = true)?;
            inner.group().task().after([knot]).spawn(|| *behind = true).map(drop)
        })
    };
    assert_fails(runtime.scope(|scope| scope.spawn(open)), &["cycle"]);
    drop(runtime);
    assert_eq!(ran, [true, false, false]);
}

#[test]
fn a_task_that_waits_for_itself_gets_an_error() {
    let runtime = on_cpu(1);
    let _unrelated = runtime.template().unwrap();
    let outcome = runtime.scope(|scope| scope.spawn(|| runtime.wait(Task::current().unwrap())));
    assert_fails(outcome, &["cycle", "while this task waits"]);
}
