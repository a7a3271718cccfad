/* Libraries such as PETSc refuse an older release than their own, or one of another series. */
#define MPICH 1
#ifndef MPICH_NUMVERSION
#define MPICH_NUMVERSION 50099300
#endif
#define MPICH_VERSION "5.0.99"

typedef long MPI_Aint;
#ifdef __GNUC__
__extension__
#endif
typedef long long MPI_Offset, MPI_Count;
typedef int MPI_Fint;

/* The names of structs are part of the interface, since C++ puts them in symbols. */
typedef struct MPI_Status {
    int count_lo;
    int count_hi_and_cancelled;
    int MPI_SOURCE;
    int MPI_TAG;
    int MPI_ERROR;
} MPI_Status;
typedef MPI_Status MPI_F08_status;

typedef int MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_Group, MPI_Info, MPI_Message, MPI_Op;
typedef int MPI_Request, MPI_Session, MPI_Win;
typedef struct ADIOI_FileD *MPI_File;

typedef struct MPIR_T_cvar_handle_s *MPI_T_cvar_handle;
typedef struct MPIR_T_enum_s *MPI_T_enum;
typedef struct MPIR_T_event_instance_s *MPI_T_event_instance;
typedef struct MPIR_T_event_registration_s *MPI_T_event_registration;
typedef struct MPIR_T_pvar_handle_s *MPI_T_pvar_handle;
typedef struct MPIR_T_pvar_session_s *MPI_T_pvar_session;

extern MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
extern MPI_F08_status *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;
