// Counts the requests that warps make of global memory, and their sectors, which show whether accesses coalesce.
//
// Threads don't run in step here. So a request is the n-th execution of one instruction, by each lane of a warp that
// gets that far. That is exact unless lanes make different numbers of trips of an inner loop, and then come round again.
#pragma once
#include <algorithm>
#include <unordered_map>
#include <vector>

#include "kgen/types.h"

namespace kg::simulator {

struct RequestCounts { u64 requests, sectors, least_sectors; };

class Requests {
    struct Access {
        u64 request, start, stop;
        bool operator<(const Access& other) const { return request != other.request ? request < other.request : start < other.start; }
    };
    struct Instruction {
        u64 number;
        std::vector<u32> executions;  // by thread
    };
    std::unordered_map<const void*, Instruction> instructions;
    std::vector<Access> accesses;

public:
    void note(const void* code, u32 thread, u64 address, u64 bytes) {
        Instruction& instruction = instructions.try_emplace(code, Instruction{instructions.size(), {}}).first->second;
        if (instruction.executions.size() <= thread) instruction.executions.resize(thread + 1);
        const u64 request = (instruction.number * 32 + thread / 32) << 32 | instruction.executions[thread]++;
        accesses.push_back({request, address, address + bytes});
    }

    // Adds the block's to `counts`. The least sectors are those that a request's distinct bytes would fill.
    void end_block(RequestCounts& counts) {
        std::sort(accesses.begin(), accesses.end());
        for (auto access = accesses.begin(); access != accesses.end();) {
            u64 bytes = 0, reached = 0, next_sector = 0;
            for (const u64 request = access->request; access != accesses.end() && access->request == request; ++access) {
                if (access->stop <= reached) continue;
                const u64 stop_sector = (access->stop + 31) / 32;
                bytes += access->stop - std::max(access->start, reached);
                counts.sectors += stop_sector - std::max(access->start / 32, next_sector);
                reached = access->stop, next_sector = stop_sector;
            }
            ++counts.requests, counts.least_sectors += (bytes + 31) / 32;
        }
        accesses.clear(), instructions.clear();
    }
};

}  // namespace kg::simulator
