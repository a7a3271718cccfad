// ranks: 2
// Info objects work before, during and after MPI.
#include "library.h"

static int has(MPI_Info info, const char *key, const char *expected) {
    char value[MPI_MAX_INFO_VAL];
    int len = sizeof value, flag;
    MPI_Info_get_string(info, key, &len, value, &flag);
    return flag && strcmp(value, expected) == 0 && len == (int)strlen(expected) + 1;
}

int main(void) {
    MPI_Info info, copy;
    char text[MPI_MAX_INFO_KEY + 1];
    int count, flag, len = 3;
    MPI_Info_create(&info);
    MPI_Info_set(info, "first", "old");
    MPI_Info_set(info, "second", "\xff is no text");
    MPI_Info_set(info, "first", "replaced");
    start(2);
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "first");
    MPI_Info_get_nkeys(info, &count);
    MPI_Info_get_nthkey(copy, 0, text);
    CHECK(count == 1 && strcmp(text, "first") == 0 && has(copy, "first", "replaced"));
    MPI_Info_get_string(copy, "first", &len, text, &flag);
    CHECK(flag && len == 9 && strcmp(text, "re") == 0);
    MPI_Info_get(copy, "first", 3, text, &flag);
    CHECK(flag && strcmp(text, "rep") == 0);
    MPI_Info_get_valuelen(info, "first", &len, &flag);
    CHECK(!flag && len == 9 && has(MPI_INFO_ENV, "maxprocs", "2"));

    return_errors(MPI_COMM_SELF);
    memset(text, 'k', MPI_MAX_INFO_KEY);
    text[MPI_MAX_INFO_KEY] = 0;
    FAILS(INFO_KEY, MPI_Info_set(info, text, "value"));
    FAILS(INFO_NOKEY, MPI_Info_delete(info, "first"));
    FAILS(ARG, MPI_Info_get_nthkey(info, 1, text));
    FAILS(INFO, MPI_Info_free((MPI_Info[]){MPI_INFO_ENV}));
    MPI_Finalize();
    CHECK(has(info, "second", "\xff is no text"));
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);
    return 0;
}
