// A stand-in for libmlx5, built against the real header, so that the compiler checks each signature
// and lays out each structure. A function fails unless it gets the arguments that the test passes.
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/mlx5dv.h>

static uint64_t page[512];
static int object, pipe_ends[2];
static struct mlx5dv_devx_uar uar = {.reg_addr = page + 256, .base_addr = page, .page_id = 33};
static struct mlx5dv_devx_umem umem = {.umem_id = 44};
static struct mlx5dv_devx_event_channel channel;
static struct mlx5_wqe_av av = {.rmac = {1, 2, 3, 4, 5, 6}, .hop_limit = 64};

uint64_t *send_doorbell(void) { return uar.reg_addr; }
uint64_t *cq_doorbell(void) { return page + MLX5_CQ_DOORBELL / 8; }

bool mlx5dv_is_supported(struct ibv_device *device) { return device != NULL; }

int mlx5dv_init_obj(struct mlx5dv_obj *obj, uint64_t type) {
	if (type == MLX5DV_OBJ_PD && obj->pd.in && !obj->pd.out->comp_mask) {
		obj->pd.out->pdn = 11;
		return 0;
	}
	if (type == MLX5DV_OBJ_AH && obj->ah.in && !obj->ah.out->comp_mask) {
		av.rlid = htobe16(0xc123);
		obj->ah.out->av = &av;
		return 0;
	}
	return EINVAL;
}

int mlx5dv_devx_query_eqn(struct ibv_context *context, uint32_t vector, uint32_t *eqn) {
	*eqn = 22;
	return vector ? EINVAL : 0;
}

// Like an old kernel, this one has no uncached pages.
struct mlx5dv_devx_uar *mlx5dv_devx_alloc_uar(struct ibv_context *context, uint32_t flags) {
	errno = EOPNOTSUPP;
	return flags == MLX5DV_UAR_ALLOC_TYPE_BF ? &uar : NULL;
}

void mlx5dv_devx_free_uar(struct mlx5dv_devx_uar *freed) { memset(page, 0, sizeof page); }

struct mlx5dv_devx_event_channel *mlx5dv_devx_create_event_channel(
	struct ibv_context *context, enum mlx5dv_devx_create_event_channel_flags flags) {
	if (flags != MLX5DV_DEVX_CREATE_EVENT_CHANNEL_FLAGS_OMIT_EV_DATA || pipe(pipe_ends))
		return NULL;
	channel.fd = pipe_ends[0];
	return &channel;
}

void mlx5dv_devx_destroy_event_channel(struct mlx5dv_devx_event_channel *destroyed) {
	close(destroyed->fd);
	close(pipe_ends[1]);
}

int mlx5dv_devx_subscribe_devx_event(struct mlx5dv_devx_event_channel *to, struct mlx5dv_devx_obj *obj,
				     uint16_t size, uint16_t events[], uint64_t cookie) {
	struct mlx5dv_devx_async_event_hdr event = {.cookie = cookie};
	if (to != &channel || (void *)obj != &object || size != sizeof *events || events[0])
		return EINVAL;
	return write(pipe_ends[1], &event, sizeof event) < 0;
}

// Every command echoes its input, if the lengths are those of the test.
static int echo(const void *in, size_t in_size, void *out, size_t out_size) {
	if (in_size != 2 || out_size != 3)
		return errno = EREMOTEIO;
	memcpy(out, in, in_size);
	return 0;
}

int mlx5dv_devx_general_cmd(struct ibv_context *context, const void *in, size_t in_size, void *out, size_t out_size) {
	return echo(in, in_size, out, out_size);
}

struct mlx5dv_devx_obj *mlx5dv_devx_obj_create(struct ibv_context *context, const void *in, size_t in_size,
					       void *out, size_t out_size) {
	return echo(in, in_size, out, out_size) ? NULL : (void *)&object;
}

int mlx5dv_devx_obj_modify(struct mlx5dv_devx_obj *obj, const void *in, size_t in_size, void *out, size_t out_size) {
	return (void *)obj == &object ? echo(in, in_size, out, out_size) : EINVAL;
}

int mlx5dv_devx_obj_destroy(struct mlx5dv_devx_obj *obj) { return (void *)obj == &object ? 0 : EINVAL; }

struct mlx5dv_devx_umem *mlx5dv_devx_umem_reg(struct ibv_context *context, void *address, size_t size, uint32_t access) {
	errno = EINVAL;
	return address && size == 3 && access == IBV_ACCESS_LOCAL_WRITE ? &umem : NULL;
}

int mlx5dv_devx_umem_dereg(struct mlx5dv_devx_umem *pinned) { return pinned == &umem ? 0 : EINVAL; }

// What the executor assumes of requests and completions.
#define AT(type, field, offset) _Static_assert(offsetof(struct type, field) == offset, #field)
AT(mlx5_wqe_ctrl_seg, qpn_ds, 4);
AT(mlx5_wqe_ctrl_seg, fm_ce_se, 11);
AT(mlx5_wqe_data_seg, lkey, 4);
AT(mlx5_wqe_data_seg, addr, 8);
AT(mlx5_cqe64, wqe_counter, 60);
AT(mlx5_cqe64, op_own, 63);
AT(mlx5_err_cqe, vendor_err_synd, 54);
AT(mlx5_err_cqe, syndrome, 55);
_Static_assert(MLX5_OPCODE_NOP == 0 && MLX5_OPCODE_SEND == 0x0a && MLX5_WQE_CTRL_CQ_UPDATE == 8, "requests");
_Static_assert(MLX5_INVALID_LKEY == 0x100 && (uint32_t)MLX5_INLINE_SEG == 1u << 31, "segments");
_Static_assert(MLX5_RCV_DBR == 0 && MLX5_SND_DBR == 1 && MLX5_CQ_DB_REQ_NOT == 0, "doorbell records");

// The control segment of the executor's first test vector, as the header's own function writes it.
const void *control_segment(void) {
	static struct mlx5_wqe_ctrl_seg segment;
	mlx5dv_set_ctrl_seg(&segment, 5, 0x0f, 0, 0x123, MLX5_WQE_CTRL_CQ_UPDATE, 2, 0, 0);
	return &segment;
}
