//! What each function of HIP 5.2 to 7.2 does, and which of its arguments give the stream, the
//! pointers and the size.
//!
//! Each number in this module is the index of an argument, where a `dim3` counts as two arguments.

use super::super::blocks::Source;

/// Where a call's stream is given.
#[derive(Clone, Copy)]
pub(super) enum StreamArg {
    Argument(usize),
    /// The function takes no stream, and uses the default stream.
    Default,
    /// In the launch's configuration, to which the first argument points.
    Configuration,
    Unknown,
}

/// The arguments that give the two *ends* of a copy, its destination and its source. An end that is
/// `None` is a variable or an array on the GPU.
#[derive(Clone, Copy)]
pub(super) struct Ends {
    pub(super) to: Option<usize>,
    pub(super) from: Option<usize>,
    /// For a contiguous copy, the argument that gives its length, and the unit of that length in
    /// bytes.
    pub(super) size: Option<(usize, u64)>,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    /// `events` is the index of the launch's start event, if it has one. Its end event is the next
    /// argument.
    Launch {
        stream: StreamArg,
        events: Option<usize>,
    },
    LaunchGraph,
    /// A copy or a fill. Without `ends`, it counts as a wait, because it may be synchronous.
    Copy {
        stream: StreamArg,
        is_async: bool,
        ends: Option<Ends>,
    },
    /// The call only takes a place in its stream's order.
    Advise(StreamArg),
    Allocate {
        source: Source,
        size: Option<usize>,
    },
    AllocateAsync(StreamArg),
    RegisterVariable,
    Register,
    Free,
    FreeAsync,
    CreateStream {
        has_flags: bool,
    },
    DestroyStream,
    /// The call waits for the stream, reports that the stream has completed, or makes the stream
    /// notify the host later.
    WaitForStream(StreamArg),
    WaitForDevice,
    WaitForAll,
    Reset,
    WaitForEvents(&'static [usize]),
    Record {
        has_flags: bool,
    },
    WaitForEventInStream,
    /// The stream waits for a value, or for a semaphore.
    WaitForMemory(StreamArg),
    ShareEvent,
    DestroyEvent,
    BeginCapture,
    EndCapture,
    /// The call lets a graph wait for work outside the graph, or signal its own progress.
    ConnectGraph,
    GetLastError,
}

/// What the function with this `name` does. The name must not have the suffix `_spt` of the
/// per-thread default stream.
pub(super) fn action(name: &str) -> Option<Action> {
    use Action::*;
    use StreamArg::Argument;
    let launch = |stream, events| Launch { stream: Argument(stream), events };
    let allocate = |source, size| Allocate { source, size };
    Some(match name {
        "hipLaunchKernel" | "hipLaunchCooperativeKernel" => launch(7, None),
        "hipExtLaunchKernel" => launch(7, Some(8)),
        "hipModuleLaunchKernel" | "hipModuleLaunchCooperativeKernel" => launch(8, None),
        "hipExtModuleLaunchKernel" | "hipHccModuleLaunchKernel" => launch(8, Some(11)),
        "hipLaunchKernelExC" | "hipDrvLaunchKernelEx" => {
            Launch { stream: StreamArg::Configuration, events: None }
        }
        "hipLaunchByPtr"
        | "hipLaunchCooperativeKernelMultiDevice"
        | "hipModuleLaunchCooperativeKernelMultiDevice"
        | "hipExtLaunchMultiKernelMultiDevice" => {
            Launch { stream: StreamArg::Unknown, events: None }
        }
        "hipGraphLaunch" => LaunchGraph,

        "hipMalloc" | "hipExtMallocWithFlags" => allocate(Source::Device, Some(1)),
        "hipMallocPitch" | "hipMemAllocPitch" | "hipMalloc3D" => allocate(Source::Device, None),
        "hipHostMalloc" | "hipHostAlloc" | "hipMallocHost" | "hipMemAllocHost" => {
            allocate(Source::Pinned, Some(1))
        }
        "hipMallocManaged" => allocate(Source::Managed, Some(1)),
        "hipMallocAsync" => AllocateAsync(Argument(2)),
        "hipMallocFromPoolAsync" => AllocateAsync(Argument(3)),
        "__hipRegisterManagedVar" => RegisterVariable,
        "hipHostRegister" => Register,
        "hipFree" | "hipHostFree" | "hipFreeHost" | "hipHostUnregister" => Free,
        "hipFreeAsync" => FreeAsync,
        "hipMemPrefetchAsync" => Advise(Argument(3)),
        "hipMemPrefetchAsync_v2" => Advise(Argument(4)),
        "hipStreamAttachMemAsync" => Advise(Argument(0)),

        "hipStreamCreate" | "hipExtStreamCreateWithCUMask" => CreateStream { has_flags: false },
        "hipStreamCreateWithFlags" | "hipStreamCreateWithPriority" => {
            CreateStream { has_flags: true }
        }
        "hipStreamDestroy" => DestroyStream,
        "hipStreamSynchronize"
        | "hipStreamQuery"
        | "hipStreamAddCallback"
        | "hipLaunchHostFunc"
        | "hipStreamWriteValue32"
        | "hipStreamWriteValue64" => WaitForStream(Argument(0)),
        "hipSignalExternalSemaphoresAsync" => WaitForStream(Argument(3)),
        "hipStreamWaitValue32" | "hipStreamWaitValue64" | "hipStreamBatchMemOp" => {
            WaitForMemory(Argument(0))
        }
        "hipWaitExternalSemaphoresAsync" => WaitForMemory(Argument(3)),
        "hipDeviceSynchronize" | "hipCtxSynchronize" => WaitForDevice,
        "hipFreeArray" | "hipArrayDestroy" | "hipIpcCloseMemHandle" | "hipMemUnmap" => WaitForAll,
        "hipDeviceReset" => Reset,
        "hipEventSynchronize" | "hipEventQuery" => WaitForEvents(&[0]),
        "hipEventElapsedTime" => WaitForEvents(&[1, 2]),
        "hipEventRecord" => Record { has_flags: false },
        "hipEventRecordWithFlags" => Record { has_flags: true },
        "hipStreamWaitEvent" => WaitForEventInStream,
        "hipIpcGetEventHandle" => ShareEvent,
        "hipEventDestroy" => DestroyEvent,
        "hipStreamBeginCapture" | "hipStreamBeginCaptureToGraph" => BeginCapture,
        "hipStreamEndCapture" => EndCapture,
        "hipGraphAddHostNode"
        | "hipGraphAddEventRecordNode"
        | "hipGraphAddEventWaitNode"
        | "hipGraphAddNode"
        | "hipGraphAddBatchMemOpNode"
        | "hipGraphAddExternalSemaphoresSignalNode"
        | "hipGraphAddExternalSemaphoresWaitNode" => ConnectGraph,
        "hipGetLastError" | "hipPeekAtLastError" | "hipExtGetLastError" => GetLastError,
        _ => return copy(name),
    })
}

/// The asynchronous form of a copy has the same arguments, and then its stream.
fn copy(name: &str) -> Option<Action> {
    let ends = |to, from, size| Some(Ends { to, from, size });
    let (is_async, name) = name.strip_suffix("Async").map_or((false, name), |it| (true, it));
    let (ends, arguments) = match name {
        "hipMemcpy" | "hipMemcpyWithStream" => (ends(Some(0), Some(1), Some((2, 1))), 4),
        "hipMemcpyHtoD" | "hipMemcpyDtoH" | "hipMemcpyDtoD" => {
            (ends(Some(0), Some(1), Some((2, 1))), 3)
        }
        "hipMemcpyPeer" => (ends(Some(0), Some(2), Some((4, 1))), 5),
        "hipMemcpyToSymbol" => (ends(None, Some(1), Some((2, 1))), 5),
        "hipMemcpyFromSymbol" => (ends(Some(0), None, Some((2, 1))), 5),
        "hipMemcpy2D" => (ends(Some(0), Some(2), None), 7),
        "hipMemset" | "hipMemsetD8" => (ends(Some(0), None, Some((2, 1))), 3),
        "hipMemsetD16" => (ends(Some(0), None, Some((2, 2))), 3),
        "hipMemsetD32" => (ends(Some(0), None, Some((2, 4))), 3),
        "hipMemset2D" | "hipMemsetD2D8" | "hipMemsetD2D16" | "hipMemsetD2D32" => {
            (ends(Some(0), None, None), 5)
        }
        // The structures that `hipMemset3D` takes lie on the stack.
        "hipMemset3D"
        | "hipMemcpy3D"
        | "hipDrvMemcpy3D"
        | "hipMemcpyParam2D"
        | "hipMemcpy3DPeer"
        | "hipDrvMemcpy2DUnaligned" => (None, 1),
        "hipMemcpyAtoH" | "hipMemcpyHtoA" | "hipMemcpyAtoD" | "hipMemcpyDtoA"
        | "hipMemcpy3DBatch" => (None, 4),
        "hipMemcpy2DToArray" | "hipMemcpy2DFromArray" | "hipMemcpyBatch" => (None, 8),
        "hipMemcpyToArray" | "hipMemcpyFromArray" | "hipMemcpyAtoA" | "hipMemcpy2DArrayToArray" => {
            (None, 0)
        }
        _ => return None,
    };
    let stream = match name {
        _ if is_async => StreamArg::Argument(arguments),
        "hipMemcpyWithStream" => StreamArg::Argument(arguments),
        // These wait for the work of both devices.
        "hipMemcpyPeer" | "hipMemcpy3DPeer" => StreamArg::Unknown,
        _ => StreamArg::Default,
    };
    Some(Action::Copy { stream, is_async, ends })
}
