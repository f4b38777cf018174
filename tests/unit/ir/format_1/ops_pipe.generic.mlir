"builtin.module"() ({
  "system.kernel"() <{sym_name = "sync", arg_names = ["id"]}> ({
  ^bb0(%id: index):
    "pipe.sync_src"() <{set_pipe = "MTE2", wait_pipe = "V", event_id = [#builtin.int<0>]}> : () -> ()
    "pipe.sync_dst"(%id) <{set_pipe = "MTE2", wait_pipe = "V", event_id = [unit]}> : (index) -> ()
    %ring = "pipe.event"(%id) <{number = #builtin.int<3>, slot = [unit], slots = #builtin.int<2>}> : (index) -> index
    "pipe.sync_src"(%ring) <{set_pipe = "V", wait_pipe = "MTE3", event_id = [unit]}> : (index) -> ()
    "pipe.barrier"() <{pipe = "ALL"}> : () -> ()
    "pipe.mutex_lock"(%id) <{pipe = "MTE2", mutex_ids = [#builtin.int<1>, unit]}> : (index) -> ()
    "pipe.mutex_unlock"() <{pipe = "V", mutex_ids = [#builtin.int<-1>], automatic = #builtin.int<1>}> : () -> ()
    "pipe.set_cross_core"() <{pipe = "FIX", event_id = [#builtin.int<4>]}> : () -> ()
    "pipe.wait_cross_core"(%id) <{pipe = "V", event_id = [unit], sync_mode = "UNICAST_BLOCK"}> : (index) -> ()
    "pipe.sync_all"() <{core_type = "AIV_ONLY", mode = "SOFT", used_cores = [#builtin.int<8>]}> : () -> ()
  }) : () -> ()
}) : () -> ()
