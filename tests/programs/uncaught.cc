// Dies of an exception that nothing catches, thrown by the standard library for a method of a template.
#include <string>
#include <vector>

namespace mesh
{
template <typename Cell> struct Grid {
    std::vector<Cell> cells;

    __attribute__((noinline)) Cell lookup(const std::string &name) const
    {
        return cells.at(name.size()); // LOOKUP
    }
};
}

int main(int, char **argv)
{
    return mesh::Grid<int>().lookup(argv[0]);
}
