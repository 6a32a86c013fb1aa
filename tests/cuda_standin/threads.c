#include "threads.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define UNDER_ASAN
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(UNDER_ASAN)
#include <sanitizer/asan_interface.h>
#define LEAVING(fake_stack, to) __sanitizer_start_switch_fiber(fake_stack, (to)->bottom, (to)->size)
#define ARRIVED(fake_stack, from) __sanitizer_finish_switch_fiber(fake_stack, &(from)->bottom, &(from)->size)
#define FORGET_FRAMES(stack, bytes) ASAN_UNPOISON_MEMORY_REGION(stack, bytes)
#else
#define LEAVING(fake_stack, to) ((void)(fake_stack))
#define ARRIVED(fake_stack, from) ((void)(fake_stack), (void)(from))
#define FORGET_FRAMES(stack, bytes) ((void)0)
#endif

/* The odd size keeps the tops of the stacks out of each other's cache sets. */
enum { STACK_BYTES = 64 * 1024 + 320, WARPS = QN_GROUP / STANDIN_WARP };

static void fiber_main(void);

#ifdef __x86_64__
/* swapcontext makes a system call, and is twenty times slower. */
typedef void *registers;
void standin_swap(registers *from, const registers *to);
__asm__(".pushsection .text\n"
        ".globl standin_swap\n.hidden standin_swap\n.type standin_swap, @function\n"
        "standin_swap:\n"
        "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi); mov (%rsi), %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "  ret\n"
        ".popsection");

/* Six saved registers, the address to return to, and fiber_main's own return address, which is never used. */
static void aim_at_fiber_main(registers *saved, char *stack) {
    const uintptr_t frame[8] = {[6] = (uintptr_t)fiber_main};
    *saved = memcpy(stack + STACK_BYTES - sizeof frame, frame, sizeof frame);
}
#else
#include <ucontext.h>
typedef ucontext_t registers;
#define standin_swap swapcontext

static void aim_at_fiber_main(registers *saved, char *stack) {
    getcontext(saved);
    saved->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(saved, fiber_main, 0);
}
#endif

typedef enum fiber_state { AT_EXCHANGE, AT_BARRIER, FINISHED, STATE_COUNT } fiber_state;

typedef struct fiber {
    registers saved;
    const void *bottom;
    size_t size;
    fiber_state state;
    int barrier_line;
    standin_lane offered;
} fiber;

standin_position standin_here;

static _Alignas(64) char stacks[QN_GROUP][STACK_BYTES];
static fiber fibers[QN_GROUP], scheduler;
static bool fibers_are_idle; /* each waits at the top of fiber_main's loop */
static standin_lane exchanged[STANDIN_WARP];
static void (*current_body)(void *const *arguments);
static void *const *current_arguments;

static void switch_to(fiber *from, fiber *to) {
    void *fake_stack = NULL;
    LEAVING(&fake_stack, to);
    standin_swap(&from->saved, &to->saved);
    ARRIVED(fake_stack, to);
}

static void stop_at(fiber_state state) {
    fiber *self = &fibers[standin_here.thread];
    self->state = state;
    switch_to(self, &scheduler);
}

static void fiber_main(void) {
    ARRIVED(NULL, &scheduler);
    for (;;) {
        current_body(current_arguments);
        stop_at(FINISHED);
    }
}

void standin_barrier(int line) {
    fibers[standin_here.thread].barrier_line = line;
    stop_at(AT_BARRIER);
}

const standin_lane *standin_exchange(standin_lane mine) {
    fibers[standin_here.thread].offered = mine;
    stop_at(AT_EXCHANGE);
    return exchanged;
}

static void start_fibers(void) {
    FORGET_FRAMES(stacks, sizeof stacks);
    for (int i = 0; i < QN_GROUP; i++) {
        fibers[i] = (fiber){.bottom = stacks[i], .size = STACK_BYTES};
        aim_at_fiber_main(&fibers[i].saved, stacks[i]);
    }
}

/* Runs until every lane is at a barrier or finished, and counts them by state. */
static bool run_warp(int *in_state, int warp, bool reversed) {
    fiber *lanes = fibers + (ptrdiff_t)warp * STANDIN_WARP;
    for (;;) {
        int exchanging = 0;
        for (int turn = 0; turn < STANDIN_WARP; turn++) {
            fiber *lane = &lanes[reversed ? STANDIN_WARP - 1 - turn : turn];
            standin_here.thread = (qn_index)(lane - fibers);
            switch_to(&scheduler, lane);
            exchanging += lane->state == AT_EXCHANGE;
            in_state[lane->state]++;
        }
        if (exchanging < STANDIN_WARP) return exchanging == 0;
        for (int i = 0; i < STANDIN_WARP; i++) exchanged[i] = lanes[i].offered;
    }
}

const char *standin_run_group(void (*body)(void *const *arguments), void *const *arguments, bool reversed) {
    if (!fibers_are_idle) start_fibers();
    fibers_are_idle = false;
    current_body = body;
    current_arguments = arguments;
    for (;;) {
        int in_state[STATE_COUNT] = {0};
        for (int turn = 0; turn < WARPS; turn++)
            if (!run_warp(in_state, reversed ? WARPS - 1 - turn : turn, reversed))
                return "only some lanes of a warp took part in a shuffle or mma";
        fibers_are_idle = in_state[FINISHED] == QN_GROUP;
        if (fibers_are_idle) return NULL;
        if (in_state[FINISHED] > 0) return "only some threads reached a barrier";
        for (int i = 1; i < QN_GROUP; i++)
            if (fibers[i].barrier_line != fibers[0].barrier_line) return "threads waited at different barriers";
    }
}
