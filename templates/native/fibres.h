// Cooperative threads, each on a stack of its own. `swapcontext` makes a system call a switch, so x86-64 has its own.
#pragma once
#include <stddef.h>

#if defined(__x86_64__) && defined(__ELF__)

extern "C" void kg_switch_stack(void** from, void* to);
asm(R"(
    .pushsection .text
    .globl kg_switch_stack
    .hidden kg_switch_stack
kg_switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

namespace kg {

struct Fibre { void* stack_pointer; };

inline void start_fibre(Fibre& fibre, char* stack, size_t bytes, void (*entry)()) {
    void** top = reinterpret_cast<void**>(stack + bytes);
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(entry);
    fibre.stack_pointer = top - 8;
}

inline void switch_fibre(Fibre& from, Fibre& to) { kg_switch_stack(&from.stack_pointer, to.stack_pointer); }

}  // namespace kg

#else

#include <ucontext.h>

namespace kg {

using Fibre = ucontext_t;

inline void start_fibre(Fibre& fibre, char* stack, size_t bytes, void (*entry)()) {
    getcontext(&fibre);
    fibre.uc_stack.ss_sp = stack;
    fibre.uc_stack.ss_size = bytes;
    makecontext(&fibre, entry, 0);
}

inline void switch_fibre(Fibre& from, Fibre& to) { swapcontext(&from, &to); }

}  // namespace kg

#endif
