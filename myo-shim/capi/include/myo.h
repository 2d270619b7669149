/* MYO: memory that a host and its devices share at the same addresses, and calls that work on it.
 *
 * A host links -lmyo-client, and starts its devices through libcoi_host. A sink links -lmyo-service
 * and -lcoi_device. Every failure is also explained on standard error. Any thread may call anything.
 */

#ifndef OFFLANE_MYO_H
#define OFFLANE_MYO_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    MYO_FEATURE_NOT_IMPLEMENTED = -1,
    MYO_SUCCESS = 0,
    MYO_ERROR = 1, /* among others: a device died, or an arena is poisoned or is another's */
    MYO_INVALID_ENV = 2,
    MYO_INVALID_ARGUMENT = 3,
    MYO_NOT_INITIALIZED = 4,
    MYO_ALREADY_FINALIZED = 5,
    MYO_BUF_ERROR = 6,
    MYO_OUT_OF_RANGE = 7,
    MYO_OUT_OF_MEMORY = 8,
    MYO_ALREADY_EXISTS = 9,
    MYO_EOF = 10
} MyoError;

typedef enum { MYO_ARENA_MINE = 1, MYO_ARENA_OURS = 2 } MyoOwnershipType;

typedef enum { MYO_FEATURE_POST_LIB_INIT = 1 } MyoFeatureType;

/* An arena's properties. Shared memory is always coherent, which meets every one of them. Debug mode
 * does not protect an arena with MYO_STRONG_CONSISTENCY or MYO_NO_CONSISTENCY. */
#define MYO_RELEASE_CONSISTENCY 0x1
#define MYO_STRONG_RELEASE_CONSISTENCY 0x2
#define MYO_STRONG_CONSISTENCY 0x3
#define MYO_CONSISTENCY_MODE 0x3
#define MYO_UPDATE_ON_DEMAND 0x8
#define MYO_UPDATE_ON_ACQUIRE 0x10
#define MYO_RECORD_DIRTY 0x20
#define MYO_NOT_RECORD_DIRTY 0x40
#define MYO_ONE_VERSION 0x80
#define MYO_MULTI_VERSIONS 0x100
#define MYO_CONSISTENCY 0x200
#define MYO_NO_CONSISTENCY 0x400
#define MYO_HOST_TO_DEVICE 0x800
#define MYO_DEVICE_TO_HOST 0x1000
#define MYO_HYBRID_UPDATE 0x2000

/* These four mean the same in every process, so they can be kept in shared memory. */
typedef unsigned int MyoArena;
typedef void *MyoMutex;
typedef void *MyoSem;
typedef void *MyoBarrier;

#define MYO_DEFAULT_ARENA 1u

/* ---- Both libraries ---- */

/* An entry of myoiLibInit's list. Node 1 is engine 0, node 2 is engine 1, and so on. */
typedef struct {
    int type;
    int nodeid;
} MyoiUserParams;

/* Use this node. With no such entry, all are used. */
#define MYOI_USERPARAMS_DEVID 1
/* The next 8 bytes point to the name of a remote function, which each device of the node runs before
 * any other. For the host's node, they are the address of a function with no arguments. */
#define MYOI_USERPARAMS_POST_MYO_LIB_INIT_FUNC 2
#define MYOI_USERPARAMS_POST_MYO_LIB_INIT_FUNC_ALL_NODES 0
#define MYOI_USERPARAMS_POST_MYO_LIB_INIT_FUNC_HOST_NODE (-1)
#define MYOI_USERPARAMS_LAST_MSG (-1)

/* Both arguments may be null. `function` is a MyoError (*)(void), which is called first.
 * In the host, this allows remote calls; allocating and registering work before it.
 * In a sink, it ignores the list and lets calls run. From then on, what needs the heap waits up to
 * 30 seconds for the host to share it. */
MyoError myoiLibInit(void *parameters, void *function);

/* In the host, waits for the calls that have started and refuses later ones. The heap stays.
 * On a sink's main thread, waits until the host destroys the process. */
void myoiLibFini(void);

MyoError myoiSupportsFeature(MyoFeatureType feature);

/* Memory in the default arena, or null. It is aligned to 16 bytes, and the Aligned form takes any
 * larger power of two. Any process may free it, with any of the free functions. Freeing null does
 * nothing. A double free or a foreign pointer is reported and ignored. */
void *myoSharedMalloc(size_t size);
void *myoSharedAlignedMalloc(size_t size, size_t alignment);
void myoSharedFree(void *block);
void myoSharedAlignedFree(void *block);
void *_Offload_shared_malloc(size_t size);
void *_Offload_shared_aligned_malloc(size_t size, size_t alignment);
void _Offload_shared_free(void *block);
void _Offload_shared_aligned_free(void *block);

/* The new arena starts out acquired by its creator. */
MyoError myoArenaCreate(MyoOwnershipType ownership, int properties, MyoArena *arena);
/* Frees all its memory, even if it is poisoned. Nobody may be using it. */
MyoError myoArenaDestroy(MyoArena arena);
MyoError myoArenaGetHandle(void *pointer, MyoArena *arena);
void *myoArenaMalloc(MyoArena arena, size_t size);
void *myoArenaAlignedMalloc(MyoArena arena, size_t size, size_t alignment);
void myoArenaFree(MyoArena arena, void *block);
void myoArenaAlignedFree(MyoArena arena, void *block);

/* Writes before a release are seen after a later acquire, and may be seen earlier. Neither excludes
 * anybody, and they do not nest. Acquiring an arena that another process owns fails. */
MyoError myoArenaAcquire(MyoArena arena);
MyoError myoArenaRelease(MyoArena arena);
/* Makes it MINE and acquires it, waiting while another process owns it; and the reverse. */
MyoError myoArenaAcquireOwnership(MyoArena arena);
MyoError myoArenaReleaseOwnership(MyoArena arena);
/* The same for the default arena, which the host starts out having acquired. */
MyoError myoAcquire(void);
MyoError myoRelease(void);
MyoError myoAcquireOwnership(void);
MyoError myoReleaseOwnership(void);

/* The Try forms return MYO_ERROR if they would block. So does every lock of a mutex whose holder
 * died, and every wait that would block once a device has crashed since the semaphore or barrier was
 * created. Do not destroy one that is in use. */
MyoError myoMutexCreate(MyoMutex *mutex);
MyoError myoMutexLock(MyoMutex mutex);
MyoError myoMutexTryLock(MyoMutex mutex);
MyoError myoMutexUnlock(MyoMutex mutex);
MyoError myoMutexDestroy(MyoMutex mutex);
MyoError myoSemCreate(int count, MyoSem *semaphore);
MyoError myoSemWait(MyoSem semaphore);
MyoError myoSemTryWait(MyoSem semaphore);
MyoError myoSemPost(MyoSem semaphore);
MyoError myoSemDestroy(MyoSem semaphore);
MyoError myoBarrierCreate(int count, MyoBarrier *barrier);
MyoError myoBarrierWait(MyoBarrier barrier);
MyoError myoBarrierDestroy(MyoBarrier barrier);

/* `pointer` is the address of a pointer. The host's is into the shared heap, and is published under
 * `name`. A sink's is set to that, now or once it is published, so it must stay where it is. */
MyoError myoiVarRegister(void *pointer, const char *name);

/* ---- libmyo-service ---- */

typedef void *(*MyoiRemoteFuncType)(void *argument);

typedef struct {
    const char *varName;
    void *ptrToLocalPtrToShared; /* as for myoiVarRegister */
} MyoiMicSharedVarEntry;

typedef struct {
    const char *funcName;
    void *funcAddr;        /* what the thunk jumps to */
    void *wrapFuncAddr;    /* what a remote call runs with its argument; if null, the function */
    void *localThunkAddr;  /* null, or the address of a pointer that is set to the thunk */
} MyoiTargetSharedFptrEntry;

/* A table ends after `count` entries, or at a null name. `sorted` is ignored. */
MyoError myoiRemoteFuncRegister(MyoiRemoteFuncType function, const char *name);
MyoError myoiMicVarTableRegister(void *table, int count);
MyoError myoiTargetFptrTableRegister(void *table, int count, int sorted);

/* ---- libmyo-client ---- */

typedef struct {
    const char *varName;
    void *sharedAddr;
} MyoiSharedVarEntry;

/* A thunk is a function pointer that is the same in every process, and in each leads to the function
 * that was registered there under its name. */
typedef struct {
    const char *funcName;
    void *funcAddr;
    void *localThunkAddr;  /* null, or the address of a pointer that is set to the thunk */
} MyoiHostSharedFptrEntry;

/* Both reach the devices that are running, and those that start later. */
MyoError myoiHostVarTablePropagate(void *table, int count);
MyoError myoiHostFptrTableRegister(void *table, int count, int sorted);

typedef void *MyoiRFuncCallHandle;

/* Devices are numbered from 0 by engine, and then by age. Higher numbers wrap, -1 and -2 are device
 * 0, and lower ones are MYO_OUT_OF_RANGE, as any is when there is no device. A call releases the
 * default arena and reserves its device; when the call ends, the arena is acquired again and the
 * reservation ends. */
MyoError myoiRemoteThunkCall(void *thunk, void *argument, int device);
/* Starts a call, or returns null. Calls that are started together run together. */
MyoiRFuncCallHandle myoiRemoteCall(const char *name, void *argument, int device);
/* MYO_SUCCESS if myoiGetResult would not block, and MYO_ERROR if it would. */
MyoError myoiCheckResult(MyoiRFuncCallHandle call);
/* Waits for the call, and ends its handle. An unknown function is MYO_INVALID_ARGUMENT. */
MyoError myoiGetResult(MyoiRFuncCallHandle call);
/* How many calls have the device reserved, or -1. Only Offlane has this. */
int myoiDeviceReservations(int device);

/* The rest is what a compiler calls for _Cilk_shared and _Cilk_offload. It needs no myoiLibInit. */

typedef struct {
    void (*func)(void);
} MyoiInitTableEntry;

/* Each table ends at a null first field. If there are no variables and no functions, nothing is done.
 * Otherwise each variable's sharedAddr is called as a void (*)(void), which must allocate it and then
 * store its address there or give it to myoiVarRegister. Then the functions are registered, the
 * initialisers are run, and the variables are propagated. */
MyoError __offload_myoRegisterTables(MyoiInitTableEntry *initialisers, MyoiSharedVarEntry *variables,
                                     MyoiHostSharedFptrEntry *functions);

#define MYO_OFFLOAD_HOST (-1)
#define MYO_OFFLOAD_FAILED (-2)

/* Reserves the device and returns its index. With no device, -2 gives MYO_OFFLOAD_HOST. */
int __offload_myoIsAvailable(int device);
/* Calls the thunk on the device that was reserved, and releases that. */
MyoError __offload_myoiRemoteIThunkCall(void *thunk, void *argument, int index);
void __offload_myoFini(void);

/* Calls `body`, a void (*)(void *closure, INDEX low, INDEX high), on the device's threads for pieces
 * of at most `grain` iterations, or of a chosen size if that is 0. `body` is a thunk, or a function
 * that has one. The device gets a copy of the closure: by `copy(to, from)`, or if that is null, of its
 * `size` bytes. With no device, -2 runs the loop in the host on the closure itself. */
MyoError __intel_cilk_for_32_offload(int size, void (*copy)(void *, void *), int device, void *body,
                                     void *closure, uint32_t iterations, uint32_t grain);
MyoError __intel_cilk_for_64_offload(int size, void (*copy)(void *, void *), int device, void *body,
                                     void *closure, uint64_t iterations, uint64_t grain);

#ifdef __cplusplus
}
#endif

#endif
