/* Networks, and their training steps, for the tests of the GPU back ends. */
#ifndef QN_TESTS_GPU_NETWORKS_H
#define QN_TESTS_GPU_NETWORKS_H

#include "cases/gpu/gpu_support.h"
#include "harness/jobs.h"
#include "jobs/train/trainer.h"

/* A ResNet of basic blocks, in that many stages. All but the first halve the image and double the channels. */
qn_model *gpu_resnet(int side, int stem, int channels, int stages, int blocks, int classes);
/* One block of a ViT, on that many tokens, and a head. */
qn_model *gpu_encoder(int tokens, int width, int heads);

/* Small calibrated ones, and labelled samples for each. */
enum { GPU_SIDE = 16, GPU_CLASSES = 4, GPU_BATCH = 4 };
qn_model *gpu_small_resnet(int channels, int blocks);
qn_data *gpu_images(int samples);
qn_model *gpu_small_encoder(void);
qn_data *gpu_sequences(int samples);

/* Skips the case if it asks for bf16 and the device has none. */
qn_context *gpu_context_with(const char *device_name, bool bf16);
qn_trainer *gpu_plan_step(qn_context *context, const qn_model *model, const qn_data *data, int batch);

#endif
