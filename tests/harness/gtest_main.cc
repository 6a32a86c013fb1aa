// Hands the C harness's cases to GoogleTest, which filters, runs and reports them.
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "harness/runner.h"

namespace {

class HarnessCase : public testing::Test {
  public:
    HarnessCase(const qn_test_case *test, const char *device_name) : test_(test), device_name_(device_name) {}

    void TestBody() override {
        // GoogleTest has chosen this shard's cases by now. A case that runs this program again must not be sharded too.
        unsetenv("GTEST_TOTAL_SHARDS");
        unsetenv("GTEST_SHARD_INDEX");
        qn_test_outcome outcome;
        qn_test_run(&outcome, test_, device_name_);
        if (outcome.verdict == QN_TEST_SKIPPED) GTEST_SKIP() << outcome.message;
        if (outcome.verdict == QN_TEST_FAILED) ADD_FAILURE_AT(outcome.file, outcome.line) << outcome.message;
    }

  private:
    const qn_test_case *test_;
    const char *device_name_;
};

void register_case(const qn_test_case *test, const char *device_name) {
    const std::string name = device_name ? std::string(test->name) + "/" + device_name : test->name;
    testing::RegisterTest(test->suite, name.c_str(), nullptr, nullptr, test->file, test->line,
                          [=]() -> testing::Test * { return new HarnessCase(test, device_name); });
}

} // namespace

int main(int argc, char **argv) {
    qn_test_set_defaults();
    testing::InitGoogleTest(&argc, argv);
    for (const qn_test_case *test = qn_test_first_case(); test; test = test->next) {
        if (test->plain)
            register_case(test, nullptr);
        else
            for (int i = 0; qn_test_device_name(i); i++) register_case(test, qn_test_device_name(i));
    }
    return RUN_ALL_TESTS();
}
