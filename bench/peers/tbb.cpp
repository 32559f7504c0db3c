// oneTBB. Dependencies are explicit edges: between the tasks of a group, or in a flow graph.
#define TBB_PREVIEW_TASK_GROUP_EXTENSIONS 1
#include "graphs.hpp"

#include <tbb/flow_graph.h>
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_group.h>

void run_in_group(const Trial& trial, auto& graph) {
    graph.time(trial, [&](auto stop) {
        tbb::task_group group;
        std::vector<tbb::task_completion_handle> handles;
        handles.reserve(graph.tasks.size());
        for (auto& task : graph.tasks) {
            tbb::task_handle handle = group.defer([&task] { task(); });
            handles.emplace_back(handle);
            for (uint32_t before : task.predecessors()) tbb::task_group::set_task_order(handles[before], handle);
            group.run(std::move(handle));
        }
        group.wait();
        stop();
    });
}

template <size_t Inputs> struct Flow {
    using Signal = tbb::flow::continue_msg;
    tbb::flow::graph flow;
    std::deque<tbb::flow::continue_node<Signal>> ordinary;
    std::deque<tbb::flow::continue_node<Signal, tbb::flow::lightweight>> lightweight;
    std::vector<tbb::flow::receiver<Signal>*> roots;

    // A lightweight node is called by its predecessor, with no task. That is the fastest way for
    // empty tasks, unless the recursion is so deep that it outgrows the cache or the stack.
    explicit Flow(Graph<Inputs>& graph) {
        if (graph.tasks[0].rounds == 0 && graph.tasks.size() <= 16'000) build(graph, lightweight);
        else build(graph, ordinary);
    }

    void build(Graph<Inputs>& graph, auto& nodes) {
        for (auto& task : graph.tasks) {
            auto& node = nodes.emplace_back(flow, [&task](Signal) noexcept { task(); });
            for (uint32_t before : task.predecessors()) tbb::flow::make_edge(nodes[before], node);
            if (task.predecessors().empty()) roots.push_back(&node);
        }
    }

    void run(auto stop) {
        for (auto* root : roots) root->try_put({});
        flow.wait_for_all();
        stop();
    }
};

void spawn_tree(tbb::task_group& group, int depth) {
    if (depth == 0) return count_task();
    for (int child = 0; child < 2; child++) group.run([&group, depth] { spawn_tree(group, depth - 1); });
}

int main(int argc, char** argv) {
    Trial trial(argc, argv);
    tbb::global_control threads(tbb::global_control::max_allowed_parallelism, trial.threads());
    if (trial.workload == "spawn_ext") {
        time_spawns(trial, [tasks = trial["tasks"]] {
            tbb::task_group group;
            for (uint64_t task = 0; task < tasks; task++) group.run([] { count_task(); });
            group.wait();
        });
    } else if (trial.workload == "spawn_tree") {
        time_spawns(trial, [depth = trial["depth"]] {
            tbb::task_group group;
            group.run_and_wait([&] { spawn_tree(group, depth); });
        });
    } else if (trial.workload == "burst") {
        time_bursts(trial, [](int pieces, auto& piece) { tbb::parallel_for(0, pieces, piece, tbb::static_partitioner()); });
    } else if (trial.workload == "replay") {
        auto graph = stencil(trial);
        Flow flow(graph);
        graph.time(trial, [&](auto stop) { flow.run(stop); });
    } else if (trial.subject == "tbb-flow-graph") {
        with_graph(trial, [&](auto graph) { graph.time(trial, [&](auto stop) { Flow(graph).run(stop); }); });
    } else {
        with_graph(trial, [&](auto graph) { run_in_group(trial, graph); });
    }
}
