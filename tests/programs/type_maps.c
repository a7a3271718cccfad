// usage: type_maps SEED ROUNDS
// Random nested datatypes, each beside the list of bytes that its type map stands for, are measured,
// packed, sent and received.
#include "gpu/placed.h"

enum { BLOCKS = 4, GAP = 0xa5 };

typedef struct {
    MPI_Datatype type;
    int derived, len;
    MPI_Aint extent, *bytes;
} Model;

// Appends `count` elements of `old`, from address `at` on.
static void append(Model *model, const Model *old, MPI_Aint at, int count) {
    model->bytes = realloc(model->bytes, (model->len + count * old->len + 1) * sizeof(MPI_Aint));
    for (int n = 0; n < count; n++)
        for (int i = 0; i < old->len; i++) model->bytes[model->len++] = at + n * old->extent + old->bytes[i];
}

static void discard(Model *model) {
    if (model->derived) MPI_Type_free(&model->type);
    free(model->bytes);
}

static Model predefined(void) {
    int which = below(5);
    Model model = {(MPI_Datatype[]){MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_SHORT_INT}[which]};
    Model byte = {.len = 1, .extent = 1, .bytes = (MPI_Aint[]){0}};
    model.extent = which < 4 ? 1 << which : 8;
    append(&model, &byte, 0, which < 4 ? model.extent : 2);
    if (which == 4) append(&model, &byte, 4, 4);
    return model;
}

static Model any_type(int depth) {
    if (depth == 0) return predefined();
    Model old = any_type(depth - 1), other = any_type(below(depth)), made = {.derived = 1};
    int count = 1 + below(BLOCKS), len = 1 + below(3), stride = below(11) - 4, lens[BLOCKS], places[BLOCKS];
    MPI_Aint addresses[BLOCKS], lb;
    MPI_Datatype types[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        lens[i] = below(4), places[i] = below(20) - 5, addresses[i] = below(200) - 50;
        types[i] = i % 2 ? other.type : old.type;
    }
    switch (below(9)) {
    case 0:
        MPI_Type_contiguous(count, old.type, &made.type);
        append(&made, &old, 0, count);
        break;
    case 1:
        MPI_Type_vector(count, len, stride, old.type, &made.type);
        for (int i = 0; i < count; i++) append(&made, &old, i * stride * old.extent, len);
        break;
    case 2:
        MPI_Type_create_hvector(count, len, addresses[0], old.type, &made.type);
        for (int i = 0; i < count; i++) append(&made, &old, i * addresses[0], len);
        break;
    case 3:
        MPI_Type_indexed(count, lens, places, old.type, &made.type);
        for (int i = 0; i < count; i++) append(&made, &old, places[i] * old.extent, lens[i]);
        break;
    case 4:
        MPI_Type_create_hindexed_block(count, len, addresses, old.type, &made.type);
        for (int i = 0; i < count; i++) append(&made, &old, addresses[i], len);
        break;
    case 5:
        MPI_Type_create_struct(count, lens, addresses, types, &made.type);
        for (int i = 0; i < count; i++) append(&made, i % 2 ? &other : &old, addresses[i], lens[i]);
        break;
    case 6:
        MPI_Type_create_resized(old.type, addresses[0], addresses[1], &made.type);
        append(&made, &old, 0, 1);
        break;
    case 7:
        MPI_Type_create_subarray(2, (int[]){6, 5}, (int[]){count, len}, (int[]){1, 2}, MPI_ORDER_C, old.type, &made.type);
        for (int i = 0; i < count; i++) append(&made, &old, ((1 + i) * 5 + 2) * old.extent, len);
        break;
    default:
        MPI_Type_create_darray(2, 1, 1, (int[]){11}, (int[]){MPI_DISTRIBUTE_CYCLIC}, &len, (int[]){2},
                               MPI_ORDER_FORTRAN, old.type, &made.type);
        for (int i = 0; i < 11; i++) append(&made, &old, i * old.extent, i / len % 2);
    }
    // The datatype crate's own tests hold extents to the standard.
    MPI_Type_get_extent(made.type, &lb, &made.extent);
    discard(&old), discard(&other);
    return made;
}

static void exercise(Model *model, int count) {
    Model all = {0};
    append(&all, model, 0, count);
    MPI_Aint low = 0, high = 0;
    for (int i = 0; i < all.len; i++) {
        if (all.bytes[i] < low) low = all.bytes[i];
        if (all.bytes[i] > high) high = all.bytes[i];
    }
    size_t span = high - low + 1;
    unsigned char *memory = malloc(span), *expected = memset(malloc(span), GAP, span);
    unsigned char *packed = malloc(all.len + 1), *got = malloc(all.len + 1), *base = memory - low;
    int overlaps = 0, position = 0, type_size, received;
    for (size_t at = 0; at < span; at++) memory[at] = mix(at) % GAP;
    for (int i = 0; i < all.len; i++) {
        overlaps |= expected[all.bytes[i] - low] != GAP;
        expected[all.bytes[i] - low] = packed[i] = base[all.bytes[i]];
    }
    MPI_Type_size(model->type, &type_size);
    CHECK(type_size == model->len);
    Placed data = place(memory, span), room = place(got, all.len);
    MPI_Pack(data.at - low, count, model->type, room.at, all.len, &position, WORLD);
    CHECK(position == all.len && memcmp(download(&room), packed, all.len) == 0);

    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Status status;
    memset(got, GAP, all.len), upload(&room);
    MPI_Sendrecv(data.at - low, count, model->type, next, 0, room.at, all.len, MPI_PACKED, previous, 0, WORLD, &status);
    MPI_Get_count(&status, model->type, &received);
    CHECK(received == (model->len ? count : 0) && memcmp(download(&room), packed, all.len) == 0);

    // Nothing may be received into a type that names a byte twice.
    Placed spread = place(expected, span);
    for (int way = 0; way < 3 && !overlaps; way++) {
        memset(memory, GAP, span), upload(&data);
        position = 0;
        if (way == 0) MPI_Unpack(room.at, all.len, &position, data.at - low, count, model->type, WORLD);
        else if (way == 1) MPI_Sendrecv(room.at, all.len, MPI_PACKED, next, 0, data.at - low, count, model->type, previous, 0, WORLD, &status);
        else MPI_Sendrecv(spread.at - low, count, model->type, next, 0, data.at - low, count, model->type, previous, 0, WORLD, &status);
        CHECK(memcmp(download(&data), expected, span) == 0);
    }
    retrieve(&data), retrieve(&room), retrieve(&spread);
    free(all.bytes), free(memory), free(expected), free(packed), free(got);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(argc == 3);
    random_state = mix(atoi(argv[1]));
    for (int round = 0; round < atoi(argv[2]); round++) {
        Model model = any_type(1 + below(3));
        MPI_Type_commit(&model.type);
        exercise(&model, 1 + any_scale(20) / (model.len + labs(model.extent) / 8 + 1));
        discard(&model);
    }
    return MPI_Finalize();
}
