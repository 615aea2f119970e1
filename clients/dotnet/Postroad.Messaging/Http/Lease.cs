using System;
using System.Threading;
using System.Threading.Tasks;

namespace Postroad.Messaging.Http
{
    /// <summary>
    /// A reader, a transaction or a held message on the computer, renewed in the background. The timer does not keep
    /// this object alive, so one that the program forgets runs out once it is collected.
    /// </summary>
    internal sealed class Lease : IDisposable
    {
        private readonly Timer renewal;

        internal Lease(PostroadConnection connection, string collection, string id)
        {
            Connection = connection;
            Id = id;
            Path = collection + "/" + id;
            renewal = Renew(connection, Path);
        }

        internal PostroadConnection Connection { get; }
        internal string Id { get; }
        internal string Path { get; }

        /// <summary>Opens a "reader" or a "transaction".</summary>
        internal static async Task<Lease> OpenAsync(PostroadConnection connection, string kind, Fields fields)
        {
            var body = fields.With("lease_seconds", connection.LeaseTime.TotalSeconds).ToString();
            var request = new Request("POST", kind + "s") { Body = body, IsRepeatable = true };
            var opened = await connection.CallAsync(request).ConfigureAwait(false);
            return new Lease(connection, kind + "s", opened[kind].Text);
        }

        /// <summary>Ends it now if the computer can be reached. Otherwise it runs out.</summary>
        internal Task EndAsync(string method, string action)
        {
            Dispose();
            return Connection.TryOnceAsync(new Request(method, Path + action));
        }

        public void Dispose() => renewal.Dispose();

        private static Timer Renew(PostroadConnection connection, string path)
        {
            var period = TimeSpan.FromTicks(connection.LeaseTime.Ticks / 4);
            return new Timer(state => _ = connection.TryOnceAsync(new Request("POST", path + "/renew")), null, period, period);
        }
    }

    internal static class Blocking
    {
        internal static T Block<T>(this Task<T> task) => task.GetAwaiter().GetResult();

        internal static void Block(this Task task) => task.GetAwaiter().GetResult();
    }
}
