// The API from C++: handles become smart pointers, and statuses exceptions. Prints a model's accuracy.
#include <quench/quench.h>

#include <cstdlib>
#include <iostream>
#include <memory>
#include <stdexcept>

// Calls a function whose first parameter receives a new handle.
template <typename Handle, typename Function, typename... Arguments>
static auto make(void (*destroy)(Handle *), Function function, Arguments... arguments) {
    Handle *handle = nullptr;
    if (function(&handle, arguments...) != QN_OK) throw std::runtime_error(qn_last_error());
    return std::unique_ptr<Handle, decltype(destroy)>(handle, destroy);
}

int main(int argc, char **argv) try {
    if (argc != 3) throw std::invalid_argument("usage: evaluate MODEL.onnx DATA");
    const auto context = make(qn_context_destroy, qn_context_create, nullptr, nullptr, nullptr);
    const auto model = make(qn_model_destroy, qn_model_load, argv[1]);
    const auto data = make(qn_data_destroy, qn_data_load, argv[2], nullptr);
    const auto result = make(qn_result_destroy, qn_evaluate, context.get(), model.get(), data.get(), nullptr);
    std::cout << "top-1 " << qn_result_number(result.get(), "top1") << '\n';
    return EXIT_SUCCESS;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
}
