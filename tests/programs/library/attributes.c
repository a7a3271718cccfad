// ranks: 2
// Attributes are copied and deleted through their callbacks, and outlive their keys.
#include "library.h"

static intptr_t deleted;
static int refusing;

static int doubling(MPI_Comm comm, int key, void *extra, void *value, void *copy, int *wanted) {
    (void)comm, (void)key;
    CHECK(extra == &deleted);
    *(intptr_t *)copy = 2 * (intptr_t)value;
    *wanted = 1;
    return refusing ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static int noting(MPI_Comm comm, int key, void *value, void *extra) {
    (void)key;
    CHECK(size_of(comm) == size);
    *(intptr_t *)extra = (intptr_t)value;
    return refusing ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static intptr_t value_of(MPI_Comm comm, int key) {
    intptr_t value = -1;
    int flag;
    MPI_Comm_get_attr(comm, key, &value, &flag);
    CHECK(flag == (value != -1));
    return value;
}

int main(void) {
    start(2);
    return_errors(WORLD);
    CHECK(*(int *)value_of(WORLD, MPI_TAG_UB) >= 32767 && *(int *)value_of(WORLD, MPI_APPNUM) == 0);
    FAILS(KEYVAL, MPI_Comm_set_attr(WORLD, MPI_TAG_UB, NULL));

    MPI_Comm first, second, third;
    int key, kept, dropped, stale;
    MPI_Comm_create_keyval(doubling, noting, &key, &deleted);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &kept, NULL);
    MPI_Keyval_create(MPI_NULL_COPY_FN, MPI_NULL_DELETE_FN, &dropped, NULL);
    MPI_Comm_dup(WORLD, &first);
    MPI_Comm_set_attr(first, key, (void *)3);
    MPI_Comm_set_attr(first, key, (void *)4);
    CHECK(deleted == 3);
    MPI_Comm_set_attr(first, kept, (void *)5);
    MPI_Attr_put(first, dropped, (void *)6);
    MPI_Comm_dup(first, &second);
    CHECK(value_of(second, key) == 8 && value_of(second, kept) == 5);
    CHECK(value_of(second, dropped) == -1);

    refusing = rank;
    CHECK(MPI_Comm_dup(first, &third) == (refusing ? MPI_ERR_OTHER : MPI_SUCCESS));
    if (!refusing) MPI_Comm_free(&third);
    refusing = 1;
    FAILS(OTHER, MPI_Comm_free(&second));
    CHECK(value_of(second, key) == 8);
    refusing = 0;

    stale = key;
    MPI_Comm_free_keyval(&key);
    MPI_Comm_free(&first);
    CHECK(key == MPI_KEYVAL_INVALID && deleted == 4);
    MPI_Comm_free(&second);
    CHECK(deleted == 8);
    FAILS(KEYVAL, MPI_Comm_delete_attr(WORLD, stale));

    MPI_Datatype copy;
    void *value;
    int flag;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL);
    MPI_Type_set_attr(MPI_INT, key, &key);
    MPI_Type_dup(MPI_INT, &copy);
    MPI_Type_get_attr(copy, key, &value, &flag);
    CHECK(flag && value == &key);
    FAILS(KEYVAL, MPI_Comm_set_attr(WORLD, key, NULL));
    return MPI_Finalize();
}
