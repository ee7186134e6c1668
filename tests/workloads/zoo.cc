// zoo [wait]: threads that fill containers and throw, and then 30 dogs, 20 cats and 10 bats that are
// kept, and 5 cats that are lost. With an argument it prints "ready PID" and waits.
#include <unistd.h>

#include <cstdio>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace zoo {
struct Animal {
    virtual ~Animal() = default;
    long legs = 4;
};
struct Winged {
    virtual ~Winged() = default;
};
struct Dog : Animal {};
template <int lives> struct Cat : Animal {
    char toys[lives * 8] = {};
};
}

namespace {
struct alignas(64) Bat : zoo::Animal, zoo::Winged {};

std::vector<std::unique_ptr<zoo::Animal>> &kept = *new std::vector<std::unique_ptr<zoo::Animal>>;
std::vector<std::unique_ptr<zoo::Winged>> &flying = *new std::vector<std::unique_ptr<zoo::Winged>>;
std::map<std::string, std::shared_ptr<std::vector<int>>> *volatile registers[4];
void *volatile passing;

void work(int row)
{
    registers[row] = new std::map<std::string, std::shared_ptr<std::vector<int>>>;
    for (int i = 0; i < 2000; i++) {
        try {
            (*registers[row])["the key with the number " + std::to_string(i % 500)] =
                std::make_shared<std::vector<int>>(i % 50);
            delete[] new (std::nothrow) zoo::Dog[1 + i % 3];
            if (i % 100 == 0)
                throw std::runtime_error("thrown through the allocator's callers");
        } catch (const std::exception &) {
        }
    }
}

__attribute__((noinline)) void lose_cats()
{
    for (int i = 0; i < 5; i++)
        passing = new zoo::Cat<9>;
    passing = nullptr;
}

__attribute__((noinline)) bool runs_out()
{
    for (volatile char dead[8192], *next = dead; next < dead + sizeof dead; next++)
        *next = 0;
    const volatile size_t huge = size_t{1} << 50;
    try {
        passing = new char[huge];
    } catch (const std::bad_alloc &) {
        return !(passing = new (std::nothrow) char[huge]);
    }
    return false;
}
}

int main(int argc, char **)
{
    std::thread threads[4];
    for (int i = 0; i < 4; i++)
        threads[i] = std::thread(work, i);
    for (auto &thread : threads)
        thread.join();
    for (int i = 0; i < 10; i++) {
        for (int j = 0; j < 3; j++)
            kept.emplace_back(new zoo::Dog);
        for (int j = 0; j < 2; j++)
            kept.emplace_back(new zoo::Cat<9>);
        flying.emplace_back(new Bat);
    }
    std::printf("%zu animals\n", kept.size() + flying.size());
    lose_cats();
    std::printf("%s\n", runs_out() ? "bad_alloc was thrown" : "nothing was thrown");
    if (argc > 1)
        std::printf("ready %d\n", getpid()), std::fflush(stdout), pause();
}
