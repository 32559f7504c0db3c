// Taskflow, with explicit edges: a graph that is built and then run, or dependent async tasks.
// The submitter runs no tasks and sleeps while it waits, so there is a worker for every thread.
#define TF_ENABLE_TASK_POOL
#include "graphs.hpp"

#include <taskflow/taskflow.hpp>

tf::Taskflow build(auto& graph) {
    tf::Taskflow flow;
    std::vector<tf::Task> nodes;
    nodes.reserve(graph.tasks.size());
    for (auto& task : graph.tasks) {
        tf::Task node = nodes.emplace_back(flow.emplace([&task] { task(); }));
        for (uint32_t before : task.predecessors()) node.succeed(nodes[before]);
    }
    return flow;
}

void run_async(tf::Executor& executor, auto& graph, auto stop) {
    std::vector<tf::AsyncTask> nodes, before;
    nodes.reserve(graph.tasks.size());
    for (auto& task : graph.tasks) {
        before.clear();
        for (uint32_t id : task.predecessors()) before.push_back(nodes[id]);
        nodes.push_back(executor.silent_dependent_async([&task] { task(); }, before.begin(), before.end()));
    }
    executor.wait_for_all();
    stop();
}

int main(int argc, char** argv) {
    Trial trial(argc, argv);
    tf::Executor executor(trial.threads());
    auto run = [&](auto&& flow, auto stop) {
        executor.run(flow).wait();
        stop();
    };
    with_graph(trial, [&](auto graph) {
        if (trial.workload == "replay") {
            tf::Taskflow flow = build(graph);
            graph.time(trial, [&](auto stop) { run(flow, stop); });
        } else if (trial.subject == "taskflow-async") {
            graph.time(trial, [&](auto stop) { run_async(executor, graph, stop); });
        } else {
            graph.time(trial, [&](auto stop) { run(build(graph), stop); });
        }
    });
}
