/* Libraries such as PETSc refuse an older release than their own, or one of another series. */
#define OPEN_MPI 1
#ifndef OMPI_MAJOR_VERSION
#define OMPI_MAJOR_VERSION 5
#endif
#ifndef OMPI_MINOR_VERSION
#define OMPI_MINOR_VERSION 0
#endif
#define OMPI_RELEASE_VERSION 99

typedef long MPI_Aint;
#ifdef __GNUC__
__extension__
#endif
typedef long long MPI_Offset, MPI_Count;
typedef int MPI_Fint;

/* The names of structs are part of the interface, since C++ puts them in symbols. */
typedef struct ompi_status_public_t {
    int MPI_SOURCE;
    int MPI_TAG;
    int MPI_ERROR;
    int _cancelled;
    unsigned long _ucount;
} MPI_Status;
typedef struct ompi_f08_status_public_t {
    int MPI_SOURCE;
    int MPI_TAG;
    int MPI_ERROR;
    int MPI_internal[3];
} MPI_F08_status;

typedef struct ompi_communicator_t *MPI_Comm;
typedef struct ompi_datatype_t *MPI_Datatype;
typedef struct ompi_errhandler_t *MPI_Errhandler;
typedef struct ompi_file_t *MPI_File;
typedef struct ompi_group_t *MPI_Group;
typedef struct ompi_info_t *MPI_Info;
typedef struct ompi_message_t *MPI_Message;
typedef struct ompi_op_t *MPI_Op;
typedef struct ompi_request_t *MPI_Request;
typedef struct ompi_instance_t *MPI_Session;
typedef struct ompi_win_t *MPI_Win;

typedef struct ompi_mpit_cvar_handle_t *MPI_T_cvar_handle;
typedef struct mca_base_var_enum_t *MPI_T_enum;
typedef struct MPI_T_event_instance_t *MPI_T_event_instance;
typedef struct MPI_T_event_registration_t *MPI_T_event_registration;
typedef struct mca_base_pvar_handle_t *MPI_T_pvar_handle;
typedef struct mca_base_pvar_session_t *MPI_T_pvar_session;

extern MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
extern MPI_F08_status *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;
