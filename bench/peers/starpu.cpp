// StarPU. Dependencies are inferred from the data handles of each task.
// The submitter runs no tasks and sleeps while it waits, so there is a worker for every thread.
#include "graphs.hpp"

#include <cstdlib>
#include <starpu.h>

void require(int status) {
    if (status != 0) throw std::runtime_error("StarPU failed with " + std::to_string(status));
}

template <size_t Inputs> void run(const Trial& trial, Graph<Inputs>& graph) {
    // A task with one input updates it in place.
    constexpr size_t reads = Inputs == 1 ? 0 : Inputs;
    starpu_codelet codelet;
    starpu_codelet_init(&codelet);
    codelet.cpu_funcs[0] = [](void**, void* task) { (*static_cast<Task<Inputs>*>(task))(); };
    codelet.nbuffers = reads + 1;
    std::fill_n(codelet.modes, reads, STARPU_R);
    codelet.modes[reads] = reads == 0 ? STARPU_RW : STARPU_W;

    std::map<uint64_t*, starpu_data_handle_t> handles;
    auto handle = [&](uint64_t* cell) {
        auto [entry, is_new] = handles.try_emplace(cell);
        if (is_new) starpu_variable_data_register(&entry->second, STARPU_MAIN_RAM, uintptr_t(cell), sizeof *cell);
        return entry->second;
    };
    std::vector<std::array<starpu_data_handle_t, reads + 1>> data;
    for (auto& task : graph.tasks) {
        std::transform(task.inputs.begin(), task.inputs.begin() + reads, data.emplace_back().begin(), handle);
        data.back()[reads] = handle(task.output);
    }

    graph.time(trial, [&](auto stop) {
        for (auto& body : graph.tasks) {
            starpu_task* task = starpu_task_create();
            task->cl = &codelet;
            task->cl_arg = &body;
            std::ranges::copy(data[body.id], task->handles);
            require(starpu_task_submit(task));
        }
        require(starpu_task_wait_for_all());
        stop();
    });
    for (auto [cell, registered] : handles) starpu_data_unregister(registered);
}

int main(int argc, char** argv) {
    Trial trial(argc, argv);
    setenv("STARPU_SILENT", "1", true);
    starpu_conf conf;
    starpu_conf_init(&conf);
    conf.ncpus = trial.threads();
    conf.ncuda = conf.nopencl = 0;
    require(starpu_init(&conf));
    with_graph(trial, [&](auto graph) { run(trial, graph); });
    starpu_shutdown();
}
