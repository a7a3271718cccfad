// ranks: 2
// Handles survive being integers, and the smaller queries tell the truth.
#include "library.h"

#define ROUND_TRIPS(Kind, handle)                                 \
    CHECK(MPI_##Kind##_f2c(MPI_##Kind##_c2f(handle)) == handle && \
          MPI_##Kind##_fromint(MPI_##Kind##_toint(handle)) == handle)

static void ignore(MPI_Comm *comm, int *code, ...) {}
static void keep(void *in, void *inout, int *count, MPI_Datatype *type) {}

static void handles(void) {
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_File file;
    MPI_Group group;
    MPI_Info info = INFO("mpi_assert_exact_length", "true");
    MPI_Message message;
    MPI_Op op;
    MPI_Request request;
    MPI_Session session;
    MPI_Datatype type;
    MPI_Win window;
    MPI_Comm_idup_with_info(WORLD, info, &comm, &request);
    ROUND_TRIPS(Request, request);
    return_errors(comm);
    MPI_Wait(&request, IGNORE);
    CHECK(!MPI_Comm_get_errhandler(comm, &handler) && handler == MPI_ERRORS_RETURN);
    CHECK(!MPI_Comm_get_info(comm, &info) && has_hint(info, "mpi_assert_exact_length", "true"));
    MPI_Comm_create_errhandler(ignore, &handler), MPI_Comm_group(comm, &group), MPI_Op_create(keep, 1, &op);
    MPI_File_open(comm, "/dev/null", MPI_MODE_RDONLY, info, &file), MPI_Win_create_dynamic(info, comm, &window);
    MPI_Session_init(info, MPI_ERRORS_RETURN, &session), MPI_Type_dup(MPI_INT, &type);
    MPI_Isend(NULL, 0, MPI_INT, rank, 0, comm, &request), MPI_Mprobe(rank, 0, comm, &message, IGNORE);
    ROUND_TRIPS(Comm, comm); ROUND_TRIPS(Errhandler, handler); ROUND_TRIPS(File, file); ROUND_TRIPS(Group, group);
    ROUND_TRIPS(Info, info); ROUND_TRIPS(Message, message); ROUND_TRIPS(Op, op); ROUND_TRIPS(Session, session);
    ROUND_TRIPS(Type, type); ROUND_TRIPS(Win, window);
    // The standard fixes the integers of predefined handles.
    CHECK(MPI_Comm_toint(WORLD) == 0x101 && MPI_Type_fromint(0x209) == MPI_INT);
    MPI_Mrecv(NULL, 0, MPI_INT, &message, IGNORE), MPI_Wait(&request, IGNORE);
    MPI_File_close(&file), MPI_Win_free(&window), MPI_Session_finalize(&session);
}

static void shapes(void) {
    MPI_Comm graph, inter;
    MPI_Group all, remote;
    int index[2], edges[2], mapped;
    CHECK(!MPI_Cart_map(WORLD, 1, (int[]){1}, (int[]){0}, &mapped) && mapped == (rank ? MPI_UNDEFINED : 0));
    CHECK(!MPI_Graph_map(WORLD, 2, (int[]){1, 2}, (int[]){1, 0}, &mapped) && mapped == rank);
    MPI_Graph_create(WORLD, 2, (int[]){1, 2}, (int[]){1, 0}, 0, &graph);
    CHECK(!MPI_Graph_get(graph, 2, 2, index, edges) && HOLDS(index, 1, 2) && HOLDS(edges, 1, 0));
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 1 - rank, 0, &inter);
    MPI_Comm_remote_group(inter, &remote), MPI_Comm_group(WORLD, &all);
    CHECK(!MPI_Group_translate_ranks(remote, 1, (int[]){0}, all, &mapped) && mapped == 1 - rank);
}

static void environment(void) {
    MPI_Info info;
    int key, found;
    void *value;
    char name[MPI_MAX_OBJECT_NAME];
    CHECK(!MPI_Comm_get_name(MPI_COMM_NULL, name, &found) && !strcmp(name, "MPI_COMM_NULL"));
    CHECK(!MPI_Type_get_name(MPI_DATATYPE_NULL, name, &found) && !strcmp(name, "MPI_DATATYPE_NULL"));
    CHECK(!MPI_Win_get_name(MPI_WIN_NULL, name, &found) && !strcmp(name, "MPI_WIN_NULL"));
    CHECK(!MPI_Abi_get_info(&info) && has_hint(info, "mpi_count_size", "8"));
    CHECK(!MPI_Info_create_env(3, (char *[]){"solver", "-n", "5"}, &info));
    CHECK(has_hint(info, "command", "solver") && has_hint(info, "argv", "-n 5") && !MPI_Pcontrol(1));
    MPI_Keyval_create(MPI_NULL_COPY_FN, MPI_NULL_DELETE_FN, &key, NULL);
    MPI_Attr_put(WORLD, key, &key);
    CHECK(!MPI_Attr_get(WORLD, key, &value, &found) && found && value == &key);
    CHECK(!MPI_Attr_delete(WORLD, key) && !MPI_Attr_get(WORLD, key, &value, &found) && !found);
    CHECK(!MPI_Keyval_free(&key) && key == MPI_KEYVAL_INVALID);
}

// A tool that starts after MPI_Init can set no parameter, and is told so.
static void late_tool(void) {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    int category, controls, readings, events, members[256], index, scope, stamps[2];
    unsigned long long value;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &index);
    CHECK(!MPI_T_category_get_index("btl_sm", &category) && !MPI_T_cvar_get_index("btl_sm_eager_limit", &index));
    MPI_T_cvar_get_info(index, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, &scope);
    MPI_T_category_get_info(category, NULL, NULL, NULL, NULL, &controls, NULL, NULL);
    MPI_T_category_get_cvars(category, 256, members);
    CHECK(scope == MPI_T_SCOPE_READONLY && members[0] <= index && index <= members[controls - 1]);
    CHECK(!MPI_T_category_get_num_events(category, &events) && events == 0);
    CHECK(!MPI_T_category_get_events(category, 0, members) && !MPI_T_category_get_categories(category, 0, members));

    int count, categories, listed = 0;
    MPI_T_pvar_get_num(&count), MPI_T_category_get_num(&categories), MPI_T_pvar_session_create(&session);
    for (category = 0; category < categories; category++, listed += readings) {
        MPI_T_category_get_info(category, NULL, NULL, NULL, NULL, NULL, &readings, NULL);
        MPI_T_category_get_pvars(category, 256, members);
        for (int i = 0, is_read_only; i < readings; i++) {
            MPI_T_pvar_get_info(members[i], NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, &is_read_only, NULL, NULL);
            MPI_T_pvar_handle_alloc(session, members[i], NULL, &handle, &index);
            CHECK(MPI_T_pvar_write(session, handle, &(unsigned long long){5}) == (is_read_only ? MPI_T_ERR_PVAR_NO_WRITE : 0));
            CHECK(is_read_only || (!MPI_T_pvar_read(session, handle, &value) && value == 5));
            CHECK(is_read_only || (!MPI_T_pvar_reset(session, handle) && !MPI_T_pvar_read(session, handle, &value) && value == 0));
        }
    }
    CHECK(0 < listed && listed <= count);
    CHECK(!MPI_T_category_changed(&stamps[0]) && !MPI_T_category_changed(&stamps[1]) && stamps[0] == stamps[1]);
    MPI_T_finalize();
}

int main(void) {
    start(2);
    handles();
    shapes();
    environment();
    late_tool();
    return MPI_Finalize();
}
