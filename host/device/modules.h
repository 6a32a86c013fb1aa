/* Code that needs a vendor's library lives in a module, which lies beside the library and is loaded on first use. */
#ifndef QN_DEVICE_MODULES_H
#define QN_DEVICE_MODULES_H

/* Raise the number with any change to gpu/driver.h, or to an entry point's arguments. */
#define QN_GPU_INTERFACE QN_VERSION " (interface 30)"

/* Where modules lie, with a final slash; "" if that is unknown. */
const char *qn_module_folder(void);

#endif
