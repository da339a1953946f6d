//go:build integration

package verbs

import (
	"fmt"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

// layouts gives the C names of each type's named fields, in order.
var layouts = []struct {
	value        any
	name, fields string
}{
	{cDeviceHead{}, "ibv_device", "node_type transport_type name"},
	{cContextHead{}, "ibv_context", "ops.poll_cq ops.req_notify_cq ops.post_srq_recv ops.post_send ops.post_recv async_fd"},
	{cChannelHead{}, "ibv_comp_channel", "fd"},
	{cCQHead{}, "ibv_cq", "cqe"},
	{cQPHead{}, "ibv_qp", "qp_num"},
	{cMRHead{}, "ibv_mr", "lkey rkey"},
	{cDeviceAttr{}, "ibv_device_attr", `fw_ver node_guid max_mr_size vendor_id vendor_part_id max_qp max_qp_wr max_sge
		max_cq max_cqe max_mr max_qp_rd_atom max_qp_init_rd_atom atomic_cap max_mcast_grp max_mcast_qp_attach max_ah
		max_srq max_srq_wr max_srq_sge phys_port_cnt`},
	{cPortAttr{}, "ibv_port_attr", "state max_mtu active_mtu gid_tbl_len max_msg_sz pkey_tbl_len lid link_layer flags"},
	{cGIDEntry{}, "ibv_gid_entry", "gid gid_index port_num gid_type ndev_ifindex"},
	{cAsyncEvent{}, "ibv_async_event", "element event_type"},
	{cAHAttr{}, "ibv_ah_attr", "grh.dgid grh.flow_label grh.sgid_index grh.hop_limit grh.traffic_class dlid sl is_global port_num"},
	{cSRQAttr{}, "ibv_srq_attr", "max_wr max_sge srq_limit"},
	{cSRQInitAttr{}, "ibv_srq_init_attr", "attr"},
	{cQPCap{}, "ibv_qp_cap", "max_send_wr max_recv_wr max_send_sge max_recv_sge max_inline_data"},
	{cQPInitAttr{}, "ibv_qp_init_attr", "send_cq recv_cq srq cap qp_type"},
	{cQPAttr{}, "ibv_qp_attr", `qp_state path_mtu qkey rq_psn sq_psn dest_qp_num qp_access_flags ah_attr pkey_index
		max_rd_atomic max_dest_rd_atomic min_rnr_timer port_num timeout retry_cnt rnr_retry`},
	{cSGE{}, "ibv_sge", "addr length lkey"},
	{cReceiveWR{}, "ibv_recv_wr", "wr_id next sg_list num_sge"},
	{cSendWR{}, "ibv_send_wr", "wr_id next sg_list num_sge opcode send_flags imm_data wr"},
	{Completion{}, "ibv_wc", "wr_id status opcode vendor_err byte_len imm_data qp_num src_qp wc_flags slid sl"},
}

const sendTarget = unsafe.Offsetof(cSendWR{}.target)

var constants = map[string]any{
	"IBV_QPT_RC": typeRC, "IBV_QPT_UD": typeUD, "IBV_QPS_INIT": stateInit, "IBV_QPS_RTR": stateReadyToReceive,
	"IBV_QPS_RTS": stateReadyToSend, "IBV_QPS_ERR": stateError, "IBV_QP_STATE": setState, "IBV_QP_ACCESS_FLAGS": setAccess,
	"IBV_QP_PKEY_INDEX": setPartition, "IBV_QP_PORT": setPort, "IBV_QP_QKEY": setQKey, "IBV_QP_AV": setPath,
	"IBV_QP_PATH_MTU": setMTU, "IBV_QP_TIMEOUT": setTimeout, "IBV_QP_RETRY_CNT": setRetries, "IBV_QP_RNR_RETRY": setRNRRetries,
	"IBV_QP_RQ_PSN": setReceivePSN, "IBV_QP_MAX_QP_RD_ATOMIC": setInitiatorReads, "IBV_QP_MIN_RNR_TIMER": setRNRTimer,
	"IBV_QP_SQ_PSN": setSendPSN, "IBV_QP_MAX_DEST_RD_ATOMIC": setResponderReads, "IBV_QP_DEST_QPN": setRemote,
	"IBV_SRQ_LIMIT": setSRQLimit, "IBV_QPF_GRH_REQUIRED": portNeedsGRH, "IBV_TRANSPORT_IWARP": transportIWARP,
	"IBV_LINK_LAYER_ETHERNET": linkEthernet, "128 << IBV_MTU_256": 256, "128 << IBV_MTU_4096": 4096, "sizeof(struct ibv_grh)": GRHSize,

	"IBV_ATOMIC_NONE": AtomicsNone, "IBV_ATOMIC_HCA": AtomicsDevice, "IBV_ATOMIC_GLOB": AtomicsGlobal,
	"IBV_PORT_DOWN": PortDown, "IBV_PORT_INIT": PortInitializing, "IBV_PORT_ARMED": PortArmed, "IBV_PORT_ACTIVE": PortActive,
	"IBV_PORT_ACTIVE_DEFER": PortActiveDeferred,
	"IBV_GID_TYPE_IB":       GIDInfiniBand, "IBV_GID_TYPE_ROCE_V1": GIDRoCEv1, "IBV_GID_TYPE_ROCE_V2": GIDRoCEv2,
	"IBV_ACCESS_LOCAL_WRITE": LocalWrite, "IBV_ACCESS_REMOTE_WRITE": RemoteWrite, "IBV_ACCESS_REMOTE_READ": RemoteRead,
	"IBV_ACCESS_REMOTE_ATOMIC": RemoteAtomic,

	"IBV_WR_SEND": opcodes[Send], "IBV_WR_SEND_WITH_IMM": opcodes[SendImmediate], "IBV_WR_RDMA_WRITE": opcodes[Write],
	"IBV_WR_RDMA_WRITE_WITH_IMM": opcodes[WriteImmediate], "IBV_WR_RDMA_READ": opcodes[Read],
	"IBV_WR_ATOMIC_FETCH_AND_ADD": opcodes[FetchAdd], "IBV_WR_ATOMIC_CMP_AND_SWP": opcodes[CompareSwap],
	"IBV_SEND_FENCE": Fence, "IBV_SEND_SIGNALED": Signaled, "IBV_SEND_SOLICITED": Solicited, "IBV_SEND_INLINE": Inline,
	"TARGET(rdma.remote_addr)": sendTarget, "TARGET(rdma.rkey)": sendTarget + 8, "TARGET(atomic.remote_addr)": sendTarget,
	"TARGET(atomic.compare_add)": sendTarget + 8, "TARGET(atomic.swap)": sendTarget + 16, "TARGET(atomic.rkey)": sendTarget + 24,
	"TARGET(ud.ah)": sendTarget, "TARGET(ud.remote_qpn)": sendTarget + 8, "TARGET(ud.remote_qkey)": sendTarget + 12,

	"IBV_WC_SEND": CompletedSend, "IBV_WC_RDMA_WRITE": CompletedWrite, "IBV_WC_RDMA_READ": CompletedRead,
	"IBV_WC_COMP_SWAP": CompletedCompareSwap, "IBV_WC_FETCH_ADD": CompletedFetchAdd, "IBV_WC_RECV": Received,
	"IBV_WC_RECV_RDMA_WITH_IMM": ReceivedWrite, "IBV_WC_GRH": HasGRH, "IBV_WC_WITH_IMM": HasImmediate,
	"IBV_WC_SUCCESS": Success, "IBV_WC_LOC_LEN_ERR": LocalLengthError, "IBV_WC_LOC_QP_OP_ERR": LocalOperationError,
	"IBV_WC_LOC_PROT_ERR": LocalProtectionError, "IBV_WC_WR_FLUSH_ERR": Flushed, "IBV_WC_BAD_RESP_ERR": BadResponse,
	"IBV_WC_LOC_ACCESS_ERR": LocalAccessError, "IBV_WC_REM_INV_REQ_ERR": RemoteInvalidRequest, "IBV_WC_REM_ACCESS_ERR": RemoteAccessError,
	"IBV_WC_REM_OP_ERR": RemoteOperationError, "IBV_WC_RETRY_EXC_ERR": RetriesExceeded, "IBV_WC_RNR_RETRY_EXC_ERR": RNRRetriesExceeded,
	"IBV_WC_REM_ABORT_ERR": RemoteAborted, "IBV_WC_FATAL_ERR": Fatal, "IBV_WC_RESP_TIMEOUT_ERR": ResponseTimeout, "IBV_WC_GENERAL_ERR": GeneralError,

	"IBV_EVENT_CQ_ERR": EventCompletionQueueError, "IBV_EVENT_QP_FATAL": EventQueuePairFatal, "IBV_EVENT_QP_REQ_ERR": EventQueuePairRequestError,
	"IBV_EVENT_QP_ACCESS_ERR": EventQueuePairAccessError, "IBV_EVENT_COMM_EST": EventEstablished, "IBV_EVENT_SQ_DRAINED": EventSendQueueDrained,
	"IBV_EVENT_PATH_MIG": EventPathMigrated, "IBV_EVENT_PATH_MIG_ERR": EventPathMigrationError, "IBV_EVENT_DEVICE_FATAL": EventDeviceFatal,
	"IBV_EVENT_PORT_ACTIVE": EventPortActive, "IBV_EVENT_PORT_ERR": EventPortError, "IBV_EVENT_LID_CHANGE": EventLIDChanged,
	"IBV_EVENT_PKEY_CHANGE": EventPartitionsChanged, "IBV_EVENT_SM_CHANGE": EventSubnetManagerChanged, "IBV_EVENT_SRQ_ERR": EventSharedQueueError,
	"IBV_EVENT_SRQ_LIMIT_REACHED": EventSharedQueueLimit, "IBV_EVENT_QP_LAST_WQE_REACHED": EventLastReceive,
	"IBV_EVENT_CLIENT_REREGISTER": EventReregister, "IBV_EVENT_GID_CHANGE": EventGIDsChanged,
}

// TestABI has the C compiler compare our layouts and constants with the installed verbs headers.
func TestABI(t *testing.T) {
	var source strings.Builder
	source.WriteString("#include <stddef.h>\n#include <infiniband/verbs.h>\n#define TARGET(f) offsetof(struct ibv_send_wr, wr.f)\n")
	assert := func(format string, arguments ...any) {
		fmt.Fprintf(&source, "_Static_assert(%[1]s, %[1]q);\n", fmt.Sprintf(format, arguments...))
	}
	for _, layout := range layouts {
		ours, names := reflect.TypeOf(layout.value), strings.Fields(layout.fields)
		// The exported ibv_query_port fills only the fields that ibv_port_attr began with.
		if !strings.HasSuffix(ours.Name(), "Head") && layout.name != "ibv_port_attr" {
			assert("sizeof(struct %s) == %d", layout.name, ours.Size())
		}
		for field := range ours.Fields() {
			if field.Name != "_" {
				require.NotEmpty(t, names, "%v.%s has no C name", ours, field.Name)
				assert("offsetof(struct %s, %s) == %d", layout.name, names[0], field.Offset)
				assert("sizeof(((struct %s *)0)->%s) == %d", layout.name, names[0], field.Type.Size())
				names = names[1:]
			}
		}
		require.Empty(t, names, ours)
	}
	for name, value := range constants {
		assert("(%s) == %d", name, value)
	}
	compiler := exec.CommandContext(t.Context(), "cc", "-fsyntax-only", "-xc", "-")
	compiler.Stdin = strings.NewReader(source.String())
	output, err := compiler.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
