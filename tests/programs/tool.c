// The tool interface: parameters set before MPI_Init take effect, and counters count.
#include "cases/check.h"
#include <string.h>

static MPI_T_cvar_handle control(const char *name, MPI_Datatype expected) {
    int index, count;
    MPI_Datatype type;
    MPI_T_cvar_handle handle;
    CHECK(MPI_T_cvar_get_index(name, &index) == MPI_SUCCESS);
    CHECK(MPI_T_cvar_get_info(index, NULL, NULL, NULL, &type, NULL, NULL, NULL, NULL, NULL) == MPI_SUCCESS);
    CHECK(type == expected && MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) == MPI_SUCCESS);
    return handle;
}

static void names_and_choices(void) {
    int count, index, length, value, categories, listed = 0;
    char name[256];
    MPI_T_enum choices;
    MPI_T_cvar_get_num(&count);
    for (int i = 0; i < count; i++) {
        length = sizeof name;
        MPI_T_cvar_get_info(i, name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
        CHECK(length == (int)strlen(name) + 1 && MPI_T_cvar_get_index(name, &index) == MPI_SUCCESS && index == i);
    }
    CHECK(MPI_T_cvar_get_info(count, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL) == MPI_T_ERR_INVALID_INDEX);
    CHECK(MPI_T_cvar_get_index("btl_sm_nothing", &index) == MPI_T_ERR_INVALID_NAME);
    CHECK(MPI_T_cvar_get_num(NULL) == MPI_T_ERR_INVALID);

    MPI_T_cvar_get_index("btl_vader_single_copy_mechanism", &index);
    length = 7;
    MPI_T_cvar_get_info(index, name, &length, NULL, NULL, &choices, NULL, NULL, NULL, NULL);
    CHECK(length == 7 && strcmp(name, "btl_sm") == 0);
    CHECK(MPI_T_enum_get_info(choices, &value, NULL, NULL) == MPI_SUCCESS && value == 2);
    CHECK(MPI_T_enum_get_item(choices, 1, &value, name, &length) == MPI_SUCCESS && strcmp(name, "none") == 0);

    MPI_T_category_get_num(&categories);
    for (int i = 0, controls; i < categories; listed += controls, i++)
        MPI_T_category_get_info(i, NULL, NULL, NULL, NULL, &controls, NULL, NULL);
    CHECK(listed == count);
}

static MPI_T_pvar_handle reading(MPI_T_pvar_session session, const char *name, int class) {
    int index, count;
    MPI_T_pvar_handle handle;
    CHECK(MPI_T_pvar_get_index(name, class, &index) == MPI_SUCCESS);
    CHECK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) == MPI_SUCCESS && count == 1);
    return handle;
}

static unsigned long long value_of(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
    unsigned long long value;
    CHECK(MPI_T_pvar_read(session, handle, &value) == MPI_SUCCESS);
    return value;
}

static void swap(int bytes) {
    static char out[200], in[200];
    MPI_Sendrecv(out, bytes, MPI_BYTE, 1 - rank, 0, in, bytes, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void counters(void) {
    MPI_T_pvar_session session;
    MPI_Request request;
    unsigned long long last;
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle rendezvous = reading(session, "pml_ob1_rendezvous", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle posted = reading(session, "pml_ob1_posted_receives", MPI_T_PVAR_CLASS_LEVEL);
    swap(101);
    CHECK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES) == MPI_SUCCESS);
    swap(100), swap(101), swap(200);
    MPI_T_pvar_stop(session, rendezvous);
    swap(101);
    CHECK(MPI_T_pvar_readreset(session, rendezvous, &last) == MPI_SUCCESS && last == 2);
    CHECK(value_of(session, rendezvous) == 0);
    MPI_Irecv(NULL, 0, MPI_BYTE, 1 - rank, 9, WORLD, &request);
    CHECK(value_of(session, posted) == 1 && MPI_T_pvar_stop(session, posted) == MPI_T_ERR_PVAR_NO_STARTSTOP);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(value_of(session, posted) == 0 && MPI_T_pvar_handle_free(session, &posted) == MPI_SUCCESS);
    CHECK(MPI_T_pvar_read(session, posted, &last) == MPI_T_ERR_INVALID_HANDLE);
    MPI_T_pvar_session_free(&session);
    CHECK(MPI_T_pvar_read(session, rendezvous, &last) == MPI_T_ERR_INVALID_SESSION);
}

int main(void) {
    int provided;
    char text[2048];
    double seconds = 0.25;
    unsigned long limit;
    CHECK(MPI_T_cvar_get_num(&provided) == MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    names_and_choices();
    MPI_T_cvar_handle eager = control("btl_sm_eager_limit", MPI_UNSIGNED_LONG), btl = control("btl", MPI_CHAR);
    MPI_T_cvar_handle awake = control("mpi_awake_time", MPI_DOUBLE);
    CHECK(MPI_T_cvar_read(eager, &limit) == MPI_SUCCESS && limit == 3072);
    CHECK(MPI_T_cvar_write(eager, &(unsigned long){1ul << 40}) == MPI_T_ERR_INVALID);
    CHECK(MPI_T_cvar_write(eager, &(unsigned long){100}) == MPI_SUCCESS);
    CHECK(MPI_T_cvar_write(btl, "self, vader") == MPI_SUCCESS && MPI_T_cvar_write(awake, &seconds) == MPI_SUCCESS);

    start(2);
    CHECK(MPI_T_cvar_read(btl, text) == MPI_SUCCESS && strcmp(text, "self,sm") == 0);
    CHECK(MPI_T_cvar_read(awake, &seconds) == MPI_SUCCESS && seconds == 0.25);
    CHECK(MPI_T_cvar_write(eager, &limit) == MPI_T_ERR_CVAR_SET_NEVER);
    counters();
    MPI_Finalize();
    CHECK(MPI_T_cvar_read(eager, &limit) == MPI_SUCCESS && limit == 100);
    CHECK(MPI_T_cvar_handle_free(&eager) == MPI_SUCCESS && eager == MPI_T_CVAR_HANDLE_NULL);
    CHECK(MPI_T_finalize() == MPI_SUCCESS && MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
