/* Launching tasks from a kernel, in OpenCL C 2.0.
 *
 * A launch is a request that the kernel writes to its mailbox. The host launches them all when the
 * kernel has ended, so they see all that it wrote, and the kernel's task ends when they have. They
 * run in any order. A request that is wrong, or does not fit in the mailbox, fails the task.
 */

#ifndef OFFLANE_ATMI_ENQUEUE_H
#define OFFLANE_ATMI_ENQUEUE_H

typedef enum { ATMI_ON_ANY = 0, ATMI_ON_CPU = 1, ATMI_ON_GPU = 2 } atmi_target_t;

typedef struct {
    uint kernel_type;   /* the number that the host gave the kernel */
    int implementation; /* -1 for the first that suits the target */
    uint target;        /* ATMI_ON_ANY prefers a GPU */
    int device;         /* -1 for the GPU that makes the request */
    uint grid[3];       /* work-items */
    uint group[3];      /* work-items in a work-group */
} atmi_request_t;

/* It tells the host that this module's kernels need a mailbox, and in which format. */
__attribute__((weak, used, visibility("protected"))) __constant uint atmi_enqueue_version_1 = 1;

/* `items` work-items in a row, in work-groups of 64. */
static inline atmi_request_t atmi_request(uint kernel_type, atmi_target_t target, uint items) {
    return (atmi_request_t){kernel_type, -1, target, -1, {items, 1, 1}, {64, 1, 1}};
}

/* Asks for a task. `arguments` is a struct of `size` bytes with a field for each of the kernel's
 * arguments, and is copied. Every work-item that calls this makes a request of its own. */
static inline void atmi_enqueue(atmi_request_t request, const void *arguments, ulong size) {
    struct mailbox {
        ulong used, capacity;
    };
    struct record {
        atmi_request_t request;
        ulong size;
    };
    /* No version of code object has another use for this hidden argument. */
    ulong address = ((__constant ulong *)__builtin_amdgcn_implicitarg_ptr())[4];
    __global struct mailbox *mailbox = (__global struct mailbox *)address;
    size = size < mailbox->capacity ? size : mailbox->capacity;
    ulong length = sizeof(struct record) + (size + 7) / 8 * 8;
    ulong start = __atomic_fetch_add(&mailbox->used, length, __ATOMIC_RELAXED);
    if (start + length > mailbox->capacity) return;
    __global struct record *record = (__global struct record *)(address + sizeof *mailbox + start);
    *record = (struct record){request, size};
    for (ulong i = 0; i < size; i++) ((__global uchar *)(record + 1))[i] = ((const uchar *)arguments)[i];
}

#endif
