using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using Postroad.Messaging;
using static Tests.Portable;
using static Tests.Program;

namespace Tests
{
    /// <summary>
    /// Topics, and what else needs more computers. Beside hq there is shop, with the transactional queue
    /// ledger and the topic news, and kiosk, which is stopped.
    /// </summary>
    internal static class Topics
    {
        public static void EachSubscriberGetsWhatFitsItsFilters()
        {
            var topic = MessageTopic.Create(@".\private$\prices");
            MessageQueue all = Create(false, "all"), north = Create(false, "north");
            topic.Subscribe(all.Path);
            topic.Subscribe(north.Path, new SubscriberOptions { Label = "price*", Headers = { ["shop region"] = "north*", ["final"] = "true" } });
            var fitting = new Message("") { Label = "price 1", Headers = { ["shop region"] = "north-east", ["final"] = true } };
            topic.Send(fitting);
            new MessageQueue(topic.Path).Send(new Message("") { Label = "price 2", Headers = { ["shop region"] = "south", ["final"] = true } });
            Says("DL=", topic.FormatName);
            new MessageQueue("FormatName:" + topic.FormatName).Send(fitting, "notice");
            Same(new[] { "price 1", "price 2", "notice" }, Labels(all));
            Same(new[] { "price 1" }, Labels(north));

            var copy = north.Receive();
            Same(new[] { topic.FormatName, "admin@hq" }, new[] { copy.Topic?.FormatName, copy.Publisher });
            Same(fitting.Headers, copy.Headers);
            north.Send(copy);
            Equal(null, north.Receive().Topic);

            var subscriber = topic.GetSubscribers().Single(each => each.Queue.QueueName == north.QueueName);
            Same(
                new object[] { "admin@hq", "price*", "[final, true], [shop region, north*]", false },
                new object[] { subscriber.SubscribedBy, subscriber.Options.Label ?? "", string.Join(", ", subscriber.Options.Headers), subscriber.IsBehind });
            topic.Unsubscribe(north.Path);
            var absent = Throws<MessageQueueException>(() => topic.Unsubscribe(north.Path));
            Same(new object[] { "subscriber_not_found", MessageQueueErrorCode.QueueNotFound }, new object[] { absent.Error, absent.MessageQueueErrorCode });
            topic.Send(fitting, "price 3");
            IsEmpty(north);
        }

        public static void TopicsAreListedApartFromQueues()
        {
            var topic = MessageTopic.Create(@".\private$\listed-topic", true);
            Fails(MessageQueueErrorCode.QueueExists, () => MessageTopic.Create(topic.Path));
            Same(new[] { true, false }, new[] { MessageTopic.Exists("FormatName:" + topic.FormatName), MessageTopic.Exists(Create().Path) });
            Equal(true, MessageTopic.GetTopicsByMachine(".").Single(each => each.FormatName == topic.FormatName).Transactional);
            Same(new[] { @"shop\private$\news" }, MessageTopic.GetTopicsByMachine("shop").Select(each => each.Path));
            Equal(false, MessageQueue.GetPrivateQueuesByMachine(".").Any(queue => queue.Path.EndsWith("listed-topic", StringComparison.Ordinal)));
            MessageTopic.Delete(topic.Path);
            Equal(false, MessageTopic.Exists(topic.Path));
        }

        public static void ATransactionalTopicPublishesAtTheCommit()
        {
            var topic = MessageTopic.Create(@".\private$\payments", true);
            var queue = Create(true);
            topic.Subscribe(queue.Path);
            Says("transactional", Throws<MessageQueueException>(() => topic.Subscribe(Create(false, "plain").Path)).Message);
            var transaction = new MessageQueueTransaction();
            transaction.Begin();
            var first = new Message("");
            topic.Send(first, "first", transaction);
            topic.Send("", "second", transaction);
            IsEmpty(queue);
            transaction.Commit();
            Same(new[] { "first", "second" }, Labels(queue));
            Equal(first.Id, queue.Peek().Id);
        }

        public static void SubscribingNeedsARightOnTheTopic()
        {
            var topic = MessageTopic.Create(@".\private$\guarded");
            var queue = Create();
            var clerks = new MessageTopic(topic.Path) { Connection = Client.Connect("CLERK_TOKEN") };
            Fails(MessageQueueErrorCode.AccessDenied, () => clerks.Subscribe(queue.Path));
            topic.Queue.SetPermissions("clerk", MessageQueueAccessRights.ReceiveMessage);
            clerks.Subscribe(queue.Path);
            Equal("clerk@hq", topic.GetSubscribers().Single().SubscribedBy);
        }

        public static void ACopyNamesItsPublisherOnAnotherComputer()
        {
            var topic = new MessageTopic(@"shop\private$\news");
            var queue = Create();
            topic.Subscribe(queue.Path);
            topic.Send("", "opening");
            var copy = queue.Receive(Patience);
            Same(new[] { topic.Path, "admin@hq", "system@shop" }, new[] { copy.Topic?.Path, copy.Publisher, copy.Sender });
        }

        public static void ASubscriberThatIsAwayFallsBehindUpToItsQuota()
        {
            var topic = MessageTopic.Create(@".\private$\bounded");
            var warnings = Warnings(topic.Queue);
            topic.Subscribe(@"kiosk\private$\prices", new SubscriberOptions { QuotaBytes = 15000 });
            Same(new[] { "subscriber_unchecked" }, warnings.Select(warning => warning.Code));
            topic.Send(new string('x', 10000));
            topic.Send(new string('x', 10000));
            var kiosk = topic.GetSubscribers().Single();
            Same(
                new object[] { true, 1, 1, 15000, true, true, true },
                new object[] { kiosk.IsBehind, kiosk.WaitingCount, kiosk.DiscardedCount, kiosk.Options.QuotaBytes ?? 0, kiosk.WaitingBytes > 10000, kiosk.OldestAge.HasValue, kiosk.LastDiscardedAt.HasValue });
        }

        public static void ASendOfTheWrongKindWarns()
        {
            var ledger = new MessageQueue(@"shop\private$\ledger");
            var warnings = Warnings(ledger);
            // Until the directory lists the queue here, there is nothing to warn of.
            Equal(true, SpinWait.SpinUntil(() => Send(ledger, "plain") != null && warnings.Count > 0, Patience));
            Equal("transaction_mismatch", warnings.Single().Code);
            Says("send it in a transaction", warnings.Single().Message);
            Same(new[] { "send_transactional" }, warnings.Single().Hints);

            var transaction = new MessageQueueTransaction();
            transaction.Begin();
            new MessageQueue(@"shop\private$\news") { Connection = ledger.Connection }.Send("", transaction);
            transaction.Commit();
            Same(new[] { "transaction_mismatch", "transaction_mismatch" }, warnings.Select(warning => warning.Code));
        }

        private static List<WarningEventArgs> Warnings(MessageQueue queue)
        {
            var warnings = new List<WarningEventArgs>();
            queue.Connection = Client.Connect("POSTROAD_TOKEN");
            queue.Connection.WarningReceived += (sender, warning) => warnings.Add(warning);
            return warnings;
        }
    }
}
