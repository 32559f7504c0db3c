// The workloads with dependencies, as `src/workloads/` describes them.
//
// A graph lists its tasks in program order. Peers that infer dependencies use a task's cells, and
// peers that need explicit edges use its predecessors. The list is made outside the timing.
#pragma once

#include "trial.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

template <size_t Inputs> struct Task {
    std::array<uint64_t*, Inputs> inputs;
    uint64_t* output;
    uint32_t id, rounds;
    std::array<uint32_t, Inputs> edges{};
    uint32_t edge_count = 0;

    std::span<const uint32_t> predecessors() const { return {edges.data(), edge_count}; }

    void operator()() const noexcept {
        uint64_t sum = 0;
        for (uint64_t* input : inputs) sum += *input;
        *output = work(sum * 3 + id, rounds);
    }
};

template <size_t Inputs> struct Graph {
    std::vector<uint64_t> memory;
    std::vector<Task<Inputs>> tasks;
    std::map<uint64_t*, uint32_t> last_writer;

    explicit Graph(size_t elements) : memory(elements) {}

    // In these graphs, the edges from the writers of a task's inputs imply all the others.
    void add(std::array<uint64_t*, Inputs> reads, uint64_t* output, uint64_t rounds) {
        Task<Inputs> task{reads, output, uint32_t(tasks.size()), uint32_t(rounds)};
        for (uint64_t* input : reads)
            if (auto writer = last_writer.find(input); writer != last_writer.end())
                task.edges[task.edge_count++] = writer->second;
        last_writer[output] = task.id;
        tasks.push_back(task);
    }

    // Runs a trial. `run(stop)` submits the tasks, waits for them and calls `stop`, after which it
    // may tear down what it built.
    void time(const Trial& trial, auto run) {
        trial.repeat([&] {
            double start = now(), seconds = 0;
            run([&] { seconds = now() - start; });
            uint64_t sum = 0;
            for (uint64_t& cell : memory) sum += std::exchange(cell, 0);
            trial.check(sum);
            return Readings{{"seconds", seconds}};
        });
    }
};

// The distance in elements that keeps two cells off each other's cache lines.
constexpr size_t apart = 16;

inline Graph<1> chain(const Trial& trial) {
    Graph<1> graph(2 * apart);
    uint64_t* cell = &graph.memory[apart];
    for (uint64_t id = 0; id < trial["tasks"]; id++) graph.add({cell}, cell, 0);
    return graph;
}

inline Graph<1> mixed(const Trial& trial) {
    size_t long_tasks = trial["long_tasks"];
    Graph<1> graph((1 + long_tasks) * apart);
    std::vector<uint64_t*> cells;
    for (size_t i = 0; i <= long_tasks; i++) cells.push_back(&graph.memory[i * apart]);
    for (size_t i = 1; i <= long_tasks; i++) {
        for (size_t empty = 1; empty < trial["period"]; empty++) graph.add({cells[0]}, cells[0], 0);
        graph.add({cells[i]}, cells[i], trial["rounds"]);
    }
    return graph;
}

inline Graph<3> stencil(const Trial& trial) {
    size_t steps = trial["steps"], width = trial["width"];
    Graph<3> graph(2 * width * apart);
    auto cell = [&](size_t step, size_t x) { return &graph.memory[(step % 2 * width + x % width) * apart]; };
    for (size_t step = 0; step < steps; step++)
        for (size_t x = 0; x < width; x++)
            graph.add({cell(step, x + width - 1), cell(step, x), cell(step, x + 1)}, cell(step + 1, x), trial["rounds"]);
    return graph;
}

inline Graph<2> tiles(const Trial& trial) {
    size_t side = trial["side"], tile = trial["tile"], length = (1 + side) * tile;
    Graph<2> graph(length * length);
    auto cell = [&](size_t y, size_t x) { return &graph.memory[(y * length + x) * tile]; };
    for (size_t y = 1; y <= side; y++)
        for (size_t x = 1; x <= side; x++) graph.add({cell(y - 1, x), cell(y, x - 1)}, cell(y, x), trial["rounds"]);
    return graph;
}

// Calls `use` with the graph of the trial's workload.
void with_graph(const Trial& trial, auto use) {
    if (trial.workload == "chain") use(chain(trial));
    else if (trial.workload == "mixed") use(mixed(trial));
    else if (trial.workload == "tiles") use(tiles(trial));
    else use(stencil(trial));
}
