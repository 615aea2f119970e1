using System;
using System.Globalization;
using System.Linq;
using System.Security.Cryptography;
using System.Text;

namespace Postroad.Messaging
{
    /// <summary>Message ids and correlation ids, in the text that System.Messaging gives them.</summary>
    internal static class Ids
    {
        private const int IdBytes = 20;

        internal static string Checked(string id)
        {
            var usual = Usual(id ?? throw new ArgumentNullException(nameof(id)));
            return usual != "" ? usual : throw new InvalidOperationException($"\"{id}\" is not a message id; write it as GUID\\NUMBER.");
        }

        /// <summary>A message id in its usual spelling, and any other text as it is.</summary>
        internal static string Correlation(string id)
        {
            var usual = Usual(id ?? throw new ArgumentNullException(nameof(id)));
            return usual != "" ? usual : id;
        }

        /// <summary>The twenty bytes of an id or of text, as <c>GUID\NUMBER</c>. Longer text has the start of its hash.</summary>
        internal static string InMsmqForm(string id)
        {
            var usual = Usual(id);
            if (usual != "" || id == "")
            {
                return usual;
            }
            var bytes = Encoding.UTF8.GetBytes(id);
            if (bytes.Length > IdBytes)
            {
                using (var hash = SHA256.Create())
                {
                    bytes = hash.ComputeHash(bytes);
                }
            }
            Array.Resize(ref bytes, IdBytes);
            return Format(new Guid(bytes.Take(16).ToArray()), BitConverter.ToInt32(bytes, 16));
        }

        private static string Usual(string id)
        {
            var parts = id.Split('\\');
            return parts.Length == 2
                && Guid.TryParse(parts[0], out var computer)
                && long.TryParse(parts[1], NumberStyles.AllowLeadingSign, CultureInfo.InvariantCulture, out var counter)
                && counter >= int.MinValue && counter <= uint.MaxValue
                ? Format(computer, unchecked((int)counter))
                : "";
        }

        private static string Format(Guid computer, int counter) => computer + "\\" + counter.ToString(CultureInfo.InvariantCulture);
    }
}
