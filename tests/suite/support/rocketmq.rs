//! A RocketMQ name server and broker of a test's own, on loopback, and a producer.

use std::collections::HashMap;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use rocketmq_client_rust::{ClientRuntime, DefaultMQProducer, TelemetryHandle};
use rocketmq_model::common::compression::compression_type::CompressionType;
use rocketmq_model::common::message::message_builder::MessageBuilder;
use rocketmq_model::common::message::message_client_id_setter::MessageClientIDSetter;
use rocketmq_model::common::message::message_queue::MessageQueue;
use rocketmq_runtime::RuntimeOwner;
use tempfile::TempDir;

use super::port::free_port;
use super::{Kind, Process, wait_until};

pub const TOPIC: &str = "orders";
pub const QUEUES: i32 = 4;
/// Of delay level 1. The levels that redeliveries use take a second each.
pub const DELAY_SECONDS: i64 = 3;
const BROKER: &str = "only";

/// Where `scripts/test --rocketmq` has built the servers.
fn programs() -> Option<PathBuf> {
    std::env::var_os("TASKROW_TEST_ROCKETMQ").map(Into::into)
}

pub fn has_rocketmq(_: Kind) -> bool {
    programs().is_some()
}

pub struct RocketMq {
    address: String,
    producer: DefaultMQProducer,
    runtime: RuntimeOwner,
    broker: Option<Process>,
    broker_port: u16,
    /// More keys for the broker's next start.
    pub broker_settings: &'static str,
    _name_server: Process,
    folder: TempDir,
}

/// A message for the topic.
pub fn message(body: impl AsRef<[u8]>) -> MessageBuilder {
    MessageBuilder::new().topic(TOPIC).body_slice(body.as_ref())
}

impl RocketMq {
    pub fn start() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let address = format!("127.0.0.1:{port}");
        let options = ["--bindAddress", "127.0.0.1", "--listenPort", &port.to_string()];
        let name_server = serve("rocketmq-namesrv-rust", folder.path(), &options, port);

        let runtime = RuntimeOwner::new().unwrap();
        let scope = runtime.root_context().component("producer");
        let client = ClientRuntime::try_new(scope, Default::default(), TelemetryHandle::noop());
        let mut producer = DefaultMQProducer::builder(client.unwrap())
            .producer_group("tests")
            .name_server_addr(&*address)
            .send_msg_timeout(30_000)
            .build();
        runtime.block_on(producer.start()).unwrap();

        let mut mq = Self {
            address,
            producer,
            runtime,
            broker: None,
            broker_port: free_port(),
            broker_settings: "",
            _name_server: name_server,
            folder,
        };
        mq.restart_broker();
        wait_until("the topic is created", || {
            let create = mq.producer.create_topic("TBW102", TOPIC, QUEUES, HashMap::new());
            mq.runtime.block_on(create).is_ok()
        });
        wait_until("the topic has queues", || {
            mq.runtime.block_on(mq.producer.fetch_publish_message_queues(TOPIC)).is_ok()
        });
        mq
    }

    pub fn crash_broker(&mut self) {
        self.broker = None;
    }

    /// So that, once it is restarted, the broker delivers every message again.
    pub fn forget_progress(&self) {
        for file in std::fs::read_dir(self.folder.path().join("store/config")).unwrap().flatten() {
            if file.file_name().to_string_lossy().starts_with("consumerOffset") {
                std::fs::remove_file(file.path()).unwrap();
            }
        }
    }

    pub fn restart_broker(&mut self) {
        let (folder, port) = (self.folder.path(), self.broker_port);
        let settings = format!(
            "[broker]
            namesrvAddr = '{address}'
            brokerIp1 = '127.0.0.1'
            listenPort = {port}
            storePathRootDir = '{store}'
            brokerServerConfig.bindAddress = '127.0.0.1'
            brokerIdentity.brokerName = '{BROKER}'
            {more}
            [store]
            storePathRootDir = '{store}'
            haListenAddress = '127.0.0.1'
            haListenPort = {replication_port}
            mappedFileSizeCommitLog = 16777216
            messageDelayLevel = '{DELAY_SECONDS}s{redeliveries}'",
            address = self.address,
            more = self.broker_settings,
            store = folder.join("store").display(),
            replication_port = free_port(),
            redeliveries = " 1s".repeat(17),
        );
        std::fs::write(folder.join("broker.toml"), settings).unwrap();
        self.broker = Some(serve("rocketmq-broker-rust", folder, &["-c", "broker.toml"], port));
    }

    /// Returns the message's id. Like any producer, it repeats a send that fails, under that id.
    pub fn send(&self, queue: i32, message: MessageBuilder) -> String {
        let queue = MessageQueue::from_parts(TOPIC, BROKER, queue);
        let mut message = message.build().unwrap();
        MessageClientIDSetter::set_uniq_id(&mut message);
        let mut sent = None;
        wait_until("the broker takes the message", || {
            let sending = self.producer.send_to_queue(message.clone(), queue.clone());
            sent = self.runtime.block_on(sending).ok().flatten();
            sent.is_some()
        });
        sent.unwrap().msg_id.unwrap().to_string()
    }

    /// From now on, large bodies are marked with another compression than they have.
    pub fn mislabel_compression(&mut self) {
        let zlib = self.producer.compressor();
        self.producer.set_compress_type(CompressionType::Zstd);
        self.producer.set_compressor(zlib);
    }

    /// Sends each number as a body, going round the queues.
    pub fn send_numbers(&self, numbers: std::ops::Range<i64>) {
        for number in numbers {
            self.send(number as i32 % QUEUES, message(number.to_string()));
        }
    }

    /// A `[[rocketmq]]` table for `echo`, to which more keys can be added.
    pub fn table(&self, group: &str) -> String {
        format!(
            "[[rocketmq]]\nname_server = '{}'\ngroup = '{group}'\ntopic = '{TOPIC}'\n\
             handler = 'echo'\n",
            self.address
        )
    }
}

fn serve(program: &str, home: &Path, options: &[&str], port: u16) -> Process {
    let mut command = Command::new(programs().unwrap().join(program));
    // No variable of the caller's may name another server or turn telemetry on.
    command.args(options).current_dir(home).env_clear();
    command.env("HOME", home).env("ROCKETMQ_HOME", home);
    // With this, a server refuses to listen anywhere else.
    command.env("ROCKETMQ_SECURITY_PROFILE", "development-insecure-loopback");
    // A killed runner's ordered queues are free after this, instead of a minute.
    command.env("rocketmq.broker.rebalance.lockMaxLiveTime", "2000");
    let mut process = Process::logging_in(home, &mut command);
    wait_until(&format!("{program} listens"), || {
        assert!(!process.has_exited(), "{program} has ended:\n{}", process.log());
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    process
}
