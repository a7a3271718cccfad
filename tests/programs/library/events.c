// ranks: 2
// A tool hears of events through the safest callback that will do, or else of their loss.
#include "library.h"

static MPI_Count elements[2], second, timestamp, dropped;
static int calls, freed;

static void heard(MPI_T_event_instance event, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data) {
    int source = -1;
    CHECK(data == &calls && safety == MPI_T_CB_REQUIRE_MPI_RESTRICTED);
    CHECK(!MPI_T_event_copy(event, elements) && !MPI_T_event_read(event, 1, &second));
    CHECK(MPI_T_event_read(event, 2, &second) == MPI_T_ERR_INVALID_INDEX);
    CHECK(!MPI_T_event_get_timestamp(event, &timestamp) && !MPI_T_event_get_source(event, &source) && source == 0);
    calls++;
}

static void lost(MPI_Count count, MPI_T_event_registration registration, int source, MPI_T_cb_safety safety, void *data) {
    dropped += count;
}

static void ended(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data) { *(int *)data = 1; }

static void make_comm(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_free(&comm);
}

static int described(const char *wanted) {
    MPI_Datatype types[2];
    MPI_Aint places[2];
    MPI_Count ticks;
    MPI_T_source_order order;
    char name[64];
    int index, count, len = sizeof name, bind, elements = 2;
    CHECK(!MPI_T_event_get_index(wanted, &index) && !MPI_T_event_get_num(&count) && index < count);
    CHECK(!MPI_T_event_get_info(index, name, &len, NULL, types, places, &elements, NULL, NULL, NULL, NULL, &bind));
    CHECK(!strcmp(name, wanted) && elements == 2 && types[1] == MPI_COUNT && places[1] == 8);
    CHECK(bind == MPI_T_BIND_NO_OBJECT && !MPI_T_source_get_num(&count) && count == 1);
    CHECK(!MPI_T_source_get_info(0, NULL, NULL, NULL, NULL, &order, &ticks, NULL, NULL));
    CHECK(order == MPI_T_SOURCE_ORDERED && ticks == 1000000000);
    return index;
}

int main(void) {
    MPI_T_event_registration registration;
    MPI_Count before, after;
    MPI_Info info;
    int keys;
    start(2);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    MPI_T_event_handle_alloc(described("comm_created"), NULL, MPI_INFO_NULL, &registration);
    MPI_T_event_set_dropped_handler(registration, lost);
    MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, NULL, heard);
    make_comm(), make_comm();
    CHECK(calls == 0);

    MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, &calls, heard);
    MPI_T_source_get_timestamp(0, &before);
    make_comm();
    MPI_T_source_get_timestamp(0, &after);
    CHECK(calls == 1 && dropped == 2 && elements[0] == size && elements[1] == rank && second == rank);
    CHECK(before <= timestamp && timestamp <= after);

    CHECK(!MPI_T_event_handle_set_info(registration, INFO("unknown", "hint")));
    CHECK(!MPI_T_event_handle_get_info(registration, &info) && !MPI_Info_get_nkeys(info, &keys) && keys == 0);
    CHECK(!MPI_T_event_callback_set_info(registration, MPI_T_CB_REQUIRE_NONE, info));
    CHECK(MPI_T_event_callback_get_info(registration, 1, &info) == MPI_T_ERR_INVALID);
    MPI_T_event_handle_free(registration, &freed, ended);
    make_comm();
    CHECK(freed && calls == 1 && MPI_T_event_handle_free(registration, NULL, NULL) == MPI_T_ERR_INVALID_HANDLE);
    MPI_T_finalize();
    return MPI_Finalize();
}
