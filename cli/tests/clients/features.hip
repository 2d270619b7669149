// Textures, surfaces and cooperative launches. They share a program, since each takes long to compile.

#include "cooperative.hpp"
#include "textures.hpp"

int main(int, char **arguments) {
    return run(arguments, {CASE(textures), CASE(textures_of_plain_memory), CASE(surfaces), CASE(unwritten_array),
                           CASE(freed_texture), CASE(cooperative_launches), CASE(missing_grid_barrier),
                           CASE(skipped_grid_barrier), CASE(ordinary_launch)});
}
