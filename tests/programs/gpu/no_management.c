// Stands for NVIDIA's management library, which UCX binds as it is loaded.
const char *nvmlErrorString(int status) { return "there is no management library"; }
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
