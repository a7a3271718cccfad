// ranks: 1
// Errors reach the right handler, and programs can add classes and codes of their own.
#include "library.h"

static MPI_Comm seen_comm;
static int seen_code;

static void note(MPI_Comm *comm, int *code, ...) { seen_comm = *comm, seen_code = *code; }

static int says(int code, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Error_string(code, text, &len);
    return len == (int)strlen(text) && strstr(text, words);
}

static void handlers(void) {
    MPI_Errhandler handler, got;
    MPI_Comm parent, child;
    MPI_Request request;
    int two[2] = {0}, one;
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_get_errhandler(parent, &got);
    CHECK(got == MPI_ERRORS_ARE_FATAL);
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Comm_get_errhandler(parent, &got);
    CHECK(got == handler);
    MPI_Errhandler_free(&got);
    MPI_Errhandler_free(&handler);
    MPI_Comm_split(parent, 0, 0, &child);

    FAILS(RANK, MPI_Send(two, 1, MPI_INT, 5, 0, child));
    CHECK(seen_comm == child && says(seen_code, "MPI_Send: dest is 5"));
    MPI_Irecv(&one, 1, MPI_INT, 0, 0, parent, &request);
    MPI_Send(two, 2, MPI_INT, 0, 0, parent);
    FAILS(TRUNCATE, MPI_Wait(&request, IGNORE));
    CHECK(seen_comm == parent);
    CHECK(MPI_Comm_call_errhandler(child, MPI_ERR_IO) == MPI_SUCCESS && seen_code == MPI_ERR_IO);

    MPI_Comm_get_errhandler(child, &got);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, got);
    FAILS(TYPE, MPI_Type_size(MPI_DATATYPE_NULL, &one));
    CHECK(seen_comm == MPI_COMM_SELF);
}

static void added_codes(void) {
    int class, code, *last, flag;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "the mesh is inside out");
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &flag);
    CHECK(class > MPI_ERR_LASTCODE && *last == class);
    CHECK(class_of(code) == class && says(code, "inside out"));
    FAILS(ARG, MPI_Add_error_string(MPI_ERR_TAG, "mine now"));
    FAILS(ARG, MPI_Remove_error_class(class));
    CHECK(!MPI_Remove_error_string(code) && !MPI_Remove_error_code(code));
    CHECK(!MPI_Remove_error_class(class));
    FAILS(ARG, MPI_Error_class(code, &class));
}

int main(void) {
    start(1);
    handlers();
    added_codes();
    return MPI_Finalize();
}
