// ranks: 1
// Errors reach the right handler, and programs can add classes and codes of their own.
#include "library.h"

static MPI_Comm seen_comm;
static int seen_code;

static void note(MPI_Comm *comm, int *code, ...) { seen_comm = *comm, seen_code = *code; }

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

static MPI_File seen_file;
static MPI_Session seen_session;
static MPI_Win seen_window;

static void note_file(MPI_File *file, int *code, ...) { seen_file = *file, seen_code = *code; }
static void note_session(MPI_Session *session, int *code, ...) { seen_session = *session, seen_code = *code; }
static void note_window(MPI_Win *window, int *code, ...) { seen_window = *window, seen_code = *code; }

static void forgive(MPI_Comm *comm, int *code, ...) { *code = MPI_SUCCESS; }

static void changed_code(void) {
    MPI_Errhandler handler;
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(forgive, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    CHECK(MPI_Send(NULL, 0, MPI_INT, 5, 0, comm) == MPI_SUCCESS);
}

static void kinds(void) {
    MPI_Errhandler of_comm, of_file, of_session, of_window, got;
    MPI_File file;
    MPI_Session session;
    MPI_Win window;
    MPI_Group group;
    MPI_Comm_create_errhandler(note, &of_comm);
    MPI_File_create_errhandler(note_file, &of_file);
    MPI_Session_create_errhandler(note_session, &of_session);
    MPI_Win_create_errhandler(note_window, &of_window);
    FAILS(ARG, MPI_Comm_set_errhandler(MPI_COMM_SELF, of_file));

    MPI_File_get_errhandler(MPI_FILE_NULL, &got);
    CHECK(got == MPI_ERRORS_RETURN);
    MPI_File_set_errhandler(MPI_FILE_NULL, of_file);
    FAILS(NO_SUCH_FILE, MPI_File_open(WORLD, "/nonexistent/file", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    CHECK(seen_file == MPI_FILE_NULL && seen_code == MPI_ERR_NO_SUCH_FILE);
    MPI_File_open(WORLD, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    FAILS(ARG, MPI_File_set_errhandler(file, of_session));
    CHECK(seen_file == file && says(seen_code, "made for a session, not for a file"));
    CHECK(MPI_File_call_errhandler(file, MPI_ERR_IO) == MPI_SUCCESS && seen_code == MPI_ERR_IO);
    MPI_File_close(&file);

    FAILS(ARG, MPI_Session_init(MPI_INFO_NULL, of_comm, &session));
    CHECK(seen_comm == MPI_COMM_NULL);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    FAILS(ARG, MPI_Session_set_errhandler(session, of_window));
    MPI_Session_set_errhandler(session, of_session);
    MPI_Session_get_errhandler(session, &got);
    FAILS(ARG, MPI_Group_from_session_pset(session, "mpi://NOBODY", &group));
    CHECK(got == of_session && seen_session == session && says(seen_code, "mpi://WORLD"));
    CHECK(MPI_Session_call_errhandler(session, MPI_ERR_TAG) == MPI_SUCCESS && seen_code == MPI_ERR_TAG);
    MPI_Session_finalize(&session);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_set_errhandler(window, of_window);
    FAILS(ARG, MPI_Win_set_errhandler(window, of_comm));
    CHECK(seen_window == window);
    MPI_Win_free(&window);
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
    changed_code();
    kinds();
    added_codes();
    return MPI_Finalize();
}
