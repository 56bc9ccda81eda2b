// A kernel's `__shared__` variables are statics of its library, so blocks that take turns must each keep a copy.
#pragma once
#ifdef __ELF__
#include <link.h>
#endif

#include <vector>

#include "kgen/types.h"

namespace kg::simulator {

class Statics {
    std::vector<char> saved;

    // Calls `visit` with each byte that the library around `code` can write. A sanitizer has fenced off some.
    template <class Visit> static void each_byte(const void* code, Visit visit) {
#ifdef __ELF__
        struct Search { u64 code; Visit& visit; } search{reinterpret_cast<u64>(code), visit};
        dl_iterate_phdr([](dl_phdr_info* library, size_t, void* context) -> int {
            const Search& search = *static_cast<Search*>(context);
            const auto *const first = library->dlpi_phdr, *const end = first + library->dlpi_phnum;
            bool is_it = false;
            for (auto* part = first; part < end; ++part) is_it |= part->p_type == PT_LOAD && search.code - library->dlpi_addr - part->p_vaddr < part->p_memsz;
            for (auto* part = first; is_it && part < end; ++part)
                for (u64 at = 0; part->p_type == PT_LOAD && part->p_flags & PF_W && at < part->p_memsz; ++at)
                    search.visit(reinterpret_cast<char*>(library->dlpi_addr + part->p_vaddr + at));
            return is_it;
        }, &search);
#endif
    }
    __attribute__((no_sanitize("address"))) static char read(const volatile char* at) { return *at; }
    __attribute__((no_sanitize("address"))) static void write(volatile char* at, char value) { *at = value; }

public:
    void save(const void* code) {
        saved.clear();
        each_byte(code, [&](char* at) { saved.push_back(read(at)); });
    }
    // The loader has since made some bytes read-only, but those can't have changed.
    void restore(const void* code) const {
        const char* next = saved.data();
        each_byte(code, [&](char* at) {
            if (const char value = *next++; read(at) != value) write(at, value);
        });
    }
};

}  // namespace kg::simulator
