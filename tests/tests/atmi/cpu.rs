//! Closures as tasks: scopes, groups, graphs, nesting and failure.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex};

use atmi::{Cause, Error, Graph, Profile, Runtime, Scope, State, Task, for_each};
use offlane_tests::{MOMENT, assert_contains, assert_fails, eventually, isolated};

use crate::{Gate, on_cpu};

#[test]
fn tasks_borrow_locals_and_run_side_by_side() {
    let (mut halves, both) = ([0, 0], Barrier::new(2));
    let spawned = on_cpu(2).scope(|scope| {
        let both = &both;
        halves.iter_mut().try_for_each(|half| {
            scope.spawn(move || *half = 1 + usize::from(both.wait().is_leader())).map(drop)
        })
    });
    spawned.unwrap();
    assert_eq!(halves[0] + halves[1], 3);
}

#[test]
fn a_scope_waits_for_tasks_that_tasks_launch_even_if_its_body_panics() {
    fn tree<'scope>(
        scope: &'scope Scope<'scope, '_>,
        leaves: &'scope AtomicUsize,
        depth: u32,
    ) -> atmi::Result<()> {
        match depth {
            0 => _ = leaves.fetch_add(1, Relaxed),
            _ => {
                scope.spawn(move || tree(scope, leaves, depth - 1))?;
                scope.ordered_group().spawn(move || tree(scope, leaves, depth - 1))?;
            }
        }
        Ok(())
    }
    let (runtime, leaves) = (on_cpu(3), AtomicUsize::new(0));
    let body = || runtime.scope(|scope| tree(scope, &leaves, 10).map(|()| panic!("in the body")));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err());
    assert_eq!(leaves.into_inner(), 1024);
}

#[test]
fn a_task_can_wait_for_its_children_and_for_strangers_on_one_worker() {
    fn fibonacci(runtime: &Runtime, n: u32) -> atmi::Result<u32> {
        let mut parts = [n, 0];
        if let (2.., [left, right]) = (n, &mut parts) {
            runtime.scope(|scope| {
                scope.spawn(|| fibonacci(runtime, n - 1).map(|value| *left = value))?;
                scope.spawn(|| fibonacci(runtime, n - 2).map(|value| *right = value))
            })?;
        }
        Ok(parts[0] + parts[1])
    }
    for workers in [1, 3] {
        assert_eq!(fibonacci(&on_cpu(workers), 18).unwrap(), 2584);
    }
    let runtime = on_cpu(1);
    let outcome = runtime.scope(|scope| {
        let (runtime, later) = (&runtime, runtime.template()?);
        let first = scope.spawn(move || runtime.wait(later))?;
        let second = scope.spawn(move || runtime.wait(first))?;
        eventually(|| runtime.state(second).unwrap() == State::Running);
        scope.task().fill(later, || ())
    });
    outcome.unwrap();
}

#[test]
fn an_ordered_group_keeps_its_order_and_a_task_can_follow_a_whole_group() {
    let (log, count, gate) = (Mutex::new(Vec::new()), AtomicUsize::new(0), Gate::default());
    let outcome = on_cpu(3).scope(|scope| {
        let (ordered, log) = (scope.ordered_group(), &log);
        for step in 0..1000 {
            ordered.spawn(move || log.lock().unwrap().push(step))?;
        }
        scope.spawn(|| {
            gate.pass();
            let child = || {
                std::thread::sleep(MOMENT);
                count.fetch_add(1, Relaxed);
            };
            scope.spawn(child).map(drop)
        })?;
        // It is in one of the groups that it follows.
        let last = scope.task().after_group(&ordered).after_group(scope);
        last.spawn(|| log.lock().unwrap().push(1000 * count.load(Relaxed)))?;
        gate.open();
        Ok(())
    });
    outcome.unwrap();
    assert!(log.into_inner().unwrap().into_iter().eq(0..=1000));
}

#[test]
fn a_failure_takes_down_its_dependents_and_nothing_else() {
    let (runtime, ran) = (on_cpu(2), AtomicUsize::new(0));
    let count = || _ = ran.fetch_add(1, Relaxed);
    let outcome = runtime.scope(|scope| {
        let bad = scope.task().name("parse").spawn(|| panic!("line {}", 7))?;
        let early = scope.task().after([bad]).spawn(count)?;
        assert_fails(runtime.wait(bad), &["task `parse` panicked: line 7"]);
        let good = scope.spawn(count)?;
        let late = scope.task().after([good, early]).spawn(count)?;
        assert_fails(runtime.wait(late), &["skipped", "`parse`", "line 7"]);
        assert_eq!(
            [bad, good, late].map(|task| runtime.state(task).unwrap()),
            [State::Failed, State::Finished, State::Failed]
        );
        Ok(())
    });
    assert!(matches!(outcome, Err(Error::Failed(failure)) if failure.task == "parse"));
    assert_eq!(ran.into_inner(), 1);
    let mut escaped = None;
    let outcome = runtime.scope(|scope| scope.spawn(|| Err("late")).map(|it| escaped = Some(it)));
    assert!(outcome.is_err());
    assert_fails(runtime.wait(escaped.unwrap()), &["failed: late"]);

    let group = runtime.ordered_group();
    group.spawn(|| "x".parse::<u8>().map(drop)).unwrap();
    group.spawn(|| unreachable!()).unwrap();
    let error = group.wait().unwrap_err();
    assert_contains(&error, &["a_failure_takes_down", "invalid digit"]);
    assert!(
        matches!(&error.failure().unwrap().cause, Cause::Returned(it) if it.is::<std::num::ParseIntError>())
    );
    runtime.wait(group.spawn(|| ()).unwrap()).unwrap();
    group.wait().unwrap();
}

#[test]
fn a_long_chain_fails_without_recursion() {
    let runtime = on_cpu(1);
    let outcome = runtime.scope(|scope| {
        let first = scope.task().create(|| Err("no"))?;
        let last =
            (0..100_000).try_fold(first, |before, _| scope.task().after([before]).spawn(|| ()))?;
        runtime.activate(first)?;
        runtime.wait(last)
    });
    assert_fails(outcome, &["skipped", "failed: no"]);
}

#[test]
fn a_handle_outlives_its_task_but_not_its_runtime() {
    let runtime = on_cpu(1);
    let group = runtime.group();
    let old = group.spawn(|| ()).unwrap();
    (0..5000).for_each(|_| _ = group.task().after([old]).spawn(|| ()).unwrap());
    group.wait().unwrap();
    assert_eq!(runtime.state(Task::from_raw(old.to_raw())).unwrap(), State::Finished);
    let other = on_cpu(1);
    assert_fails(other.wait(old), &["not a task of this runtime"]);
    assert_fails(other.group().task().after([old]).spawn(|| ()), &["not a task"]);
    for raw in [0, u64::MAX, old.to_raw() ^ 1 << 26, old.to_raw() | 1 << 50, old.to_raw() | 1 << 25]
    {
        assert!(matches!(runtime.wait(Task::from_raw(raw)), Err(Error::UnknownTask(_))));
    }
    drop(runtime);
    assert_fails(group.spawn(|| ()), &["stopped"]);
}

#[test]
fn dropping_a_runtime_finishes_its_tasks_even_from_inside_one() {
    let (runtime, ran) = (on_cpu(2), Arc::new(AtomicUsize::new(0)));
    for ran in vec![ran.clone(); 100] {
        runtime.group().spawn(move || _ = ran.fetch_add(1, Relaxed)).unwrap();
    }
    runtime.group().task().create(|| unreachable!()).unwrap();
    drop(runtime);
    assert_eq!((ran.load(Relaxed), Arc::strong_count(&ran)), (100, 1));

    let runtime = on_cpu(1);
    let group = runtime.group();
    group.spawn(move || drop(runtime)).unwrap();
    group.wait().unwrap();
    eventually(|| group.spawn(|| ()).is_err());
}

#[test]
fn states_and_times_follow_a_task() {
    let (runtime, profile, gates) =
        (on_cpu(1), Arc::new(Profile::default()), [(); 3].map(|()| Gate::default()));
    let outcome = runtime.scope(|scope| {
        let before = runtime.template()?;
        let task =
            scope.task().after([before]).observe(profile.clone()).create(|| gates[0].pass())?;
        let reaches =
            |state| eventually(|| [runtime.state(task).unwrap(), profile.state()] == [state; 2]);
        reaches(State::Created);
        runtime.activate(task)?;
        reaches(State::Waiting);
        scope.task().fill(before, || ())?;
        reaches(State::Running);
        std::thread::sleep(MOMENT);
        gates[0].open();
        reaches(State::Finished);

        scope.spawn(|| gates[1].pass())?;
        assert_eq!(runtime.state(scope.spawn(|| ())?)?, State::Ready);
        gates[1].open();
        Ok(())
    });
    outcome.unwrap();
    let times = profile.times();
    assert!(!times.launched.is_zero() && [times.launched, times.ready, times.started].is_sorted());
    assert!(times.ended - times.started >= MOMENT);
}

#[test]
fn a_loop_visits_each_position_once_and_stops_at_a_failure() {
    let (runtime, visits) = (on_cpu(3), [(); 7 * 5 * 3].map(|()| AtomicUsize::new(0)));
    let visit = |[x, y, z]: [usize; 3]| _ = visits[(z * 5 + y) * 7 + x].fetch_add(1, Relaxed);
    runtime.scope(|scope| scope.spawn(|| for_each([7, 5, 3], visit))).unwrap();
    assert!(visits.iter().all(|count| count.load(Relaxed) == 1));
    let endless = || for_each([usize::MAX, 1, 1], |[x, ..]| assert!(x % 2 == 0, "odd"));
    assert_fails(
        runtime.scope(|scope| scope.task().name("loop").spawn(endless)),
        &["`loop` panicked: odd"],
    );
    assert_fails(for_each([usize::MAX, 2, 1], |_| ()), &["too many items"]);
}

#[test]
fn a_graph_refuses_a_cycle_and_strangers_and_quotes_its_names() {
    let (runtime, mut graph) = (on_cpu(1), Graph::new());
    let [a, b, c] = ["a \"1\"\\\n", "b", "c"].map(|name| graph.add(name, || unreachable!()));
    [(a, b), (b, c), (c, b)].into_iter().for_each(|(first, second)| graph.precede(first, second));
    assert_fails(runtime.run(&mut graph), &["cycle: `b` waits for `c` waits for `b`"]);
    assert_contains(graph.to_dot(), &[r#"0 [label="a \"1\"\\\n"];"#, "0 -> 1;", "2 -> 1;"]);
    let mut other = Graph::new();
    runtime.run(&mut other).unwrap();
    other.precede(a, b);
    assert_fails(runtime.run(&mut other), &["another graph"]);
}

#[test]
fn a_graph_runs_side_by_side_recovers_from_a_failure_and_can_grow() {
    let (runtime, both, log) = (on_cpu(2), Barrier::new(2), Mutex::new(String::new()));
    let note = |text| log.lock().unwrap().push_str(text);
    let (mut runs, mut graph) = (0, Graph::new());
    let last = graph.add("last", || note("z"));
    let first = graph.add("first", || runtime.scope(|scope| scope.spawn(|| note("a")).map(drop)));
    let steady = graph.add("steady", || _ = both.wait());
    let shaky = graph.add("shaky", || {
        both.wait();
        runs += 1;
        assert!(runs != 2, "the second time");
    });
    for middle in [steady, shaky] {
        graph.precede(first, middle);
        graph.precede(middle, last);
    }
    runtime.run(&mut graph).unwrap();
    assert_fails(runtime.run(&mut graph), &["task `shaky` panicked: the second time"]);
    runtime.scope(|scope| scope.spawn(|| runtime.run(&mut graph))).unwrap();
    let added = graph.add("added", || note("!"));
    graph.precede(added, first);
    runtime.run(&mut graph).unwrap();
    assert_eq!(*log.lock().unwrap(), "azaaz!az");
    graph.precede(last, added);
    assert_fails(runtime.run(&mut graph), &["cycle"]);
}

#[test]
fn memory_follows_the_live_tasks() {
    isolated("", || {
        let resident = || {
            let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
            4096 * pages.split(' ').nth(1).unwrap().parse::<usize>().unwrap()
        };
        let runtime = on_cpu(1);
        let (group, before) = (runtime.ordered_group(), resident());
        (0..400_000).for_each(|_| _ = group.spawn(|| ()).unwrap());
        group.wait().unwrap();
        // Keeping them all would take 50 MiB.
        assert!(resident() - before < 20 << 20, "it grew by {}", resident() - before);
    });
}

#[test]
fn the_destructor_of_an_observer_or_an_error_may_panic() {
    #[derive(Debug)]
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in a destructor");
        }
    }
    impl atmi::Observer for Bomb {
        fn changed(&self, _: State, _: &atmi::Times) {}
    }
    impl std::fmt::Display for Bomb {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a bomb")
        }
    }
    impl std::error::Error for Bomb {}

    let runtime = on_cpu(1);
    runtime.scope(|scope| scope.task().observe(Arc::new(Bomb)).spawn(|| ())).unwrap();
    let mut graph = Graph::new();
    graph.add("first", || Err("the first error"));
    graph.add("second", || Err(Bomb));
    assert_fails(runtime.run(&mut graph), &["the first error"]);
}
