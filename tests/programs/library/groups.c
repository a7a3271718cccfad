// ranks: 5
// Groups have the members, and the order, that the standard gives them.
#include "library.h"

static MPI_Group world;

// The members' ranks in the world, as digits.
static int is(MPI_Group group, const char *digits) {
    int count, ranks[] = {0, 1, 2, 3, 4}, in_world[5];
    char text[6] = {0};
    MPI_Group_size(group, &count);
    MPI_Group_translate_ranks(group, count, ranks, world, in_world);
    for (int i = 0; i < count; i++) text[i] = '0' + in_world[i];
    return strcmp(text, digits) == 0;
}

int main(void) {
    start(5);
    MPI_Group some, rest, made, reversed;
    int result, ranks[3];
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 3, (int[]){4, 0, 3}, &some);
    MPI_Group_excl(world, 2, (int[]){3, 1}, &rest);
    CHECK(is(some, "403") && is(rest, "024"));
    MPI_Group_rank(some, &result);
    CHECK(result == ((int[]){1, MPI_UNDEFINED, MPI_UNDEFINED, 2, 0})[rank]);
    MPI_Group_translate_ranks(world, 3, (int[]){3, MPI_PROC_NULL, 1}, some, ranks);
    CHECK(HOLDS(ranks, 2, MPI_PROC_NULL, MPI_UNDEFINED));

    MPI_Group_union(some, rest, &made);
    CHECK(is(made, "4032"));
    MPI_Group_intersection(some, rest, &made);
    CHECK(is(made, "40"));
    MPI_Group_difference(some, rest, &made);
    CHECK(is(made, "3"));
    MPI_Group_range_incl(world, 2, (int[][3]){{4, 1, -2}, {1, 3, 2}}, &made);
    CHECK(is(made, "4213"));
    MPI_Group_range_excl(world, 1, (int[][3]){{0, 4, 3}}, &made);
    CHECK(is(made, "124"));
    MPI_Group_difference(some, world, &made);
    CHECK(made == MPI_GROUP_EMPTY && is(made, ""));
    MPI_Group_free(&made);
    CHECK(made == MPI_GROUP_NULL && is(MPI_GROUP_EMPTY, ""));

    MPI_Group_range_incl(world, 1, (int[][3]){{4, 0, -1}}, &reversed);
    MPI_Group_compare(world, reversed, &result);
    CHECK(result == MPI_SIMILAR);
    MPI_Group_compare(some, rest, &result);
    CHECK(result == MPI_UNEQUAL);
    MPI_Group_union(world, some, &made);
    MPI_Group_compare(world, made, &result);
    CHECK(result == MPI_IDENT);

    return_errors(MPI_COMM_SELF);
    FAILS(RANK, MPI_Group_incl(world, 2, (int[]){1, 1}, &made));
    FAILS(RANK, MPI_Group_excl(world, 1, (int[]){5}, &made));
    FAILS(RANK, MPI_Group_range_incl(world, 1, (int[][3]){{0, 2000000000, 1}}, &made));
    FAILS(ARG, MPI_Group_range_incl(world, 1, (int[][3]){{0, 4, 0}}, &made));
    FAILS(GROUP, MPI_Group_size(MPI_GROUP_NULL, &result));
    return MPI_Finalize();
}
